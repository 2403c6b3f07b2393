#include "gradients/function_graph.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "graph/attr_conversion.h"
#include "graph/function_body.h"
#include "graph/make_function.h"

namespace runnel::gradients {
namespace {

NodeDef BoundaryNode(const char* op, DataType type, int index) {
  NodeDef def;
  def.set_name(Format("{}{}", op + 1, index));
  def.set_op(op);
  AddNodeAttr("T", type, &def);
  AddNodeAttr("index", index, &def);
  return def;
}

}  // namespace

OutputTensor InputOf(const Node& node, int index) {
  const Edge* edge = node.FindInputEdge(index);
  Require(edge != nullptr, "input {} of node '{}' is not connected", index, node.name());
  return {edge->src(), edge->src_output()};
}

int IndexOf(const Node& node) { return static_cast<int>(node.def().attr().at("index").i()); }

Node* AddConnectedNode(Graph& graph, NodeDef def, Span<const OutputTensor> inputs) {
  for (const OutputTensor& input : inputs) def.add_input(NameOf(input));
  Status status;
  Node* node = graph.AddNode(std::move(def), &status);
  ThrowIfError(status);
  for (size_t i = 0; i < inputs.size(); ++i) graph.AddEdge(inputs[i].node, inputs[i].index, node, static_cast<int>(i));
  return node;
}

FunctionGraph::FunctionGraph(FunctionLibraryDefinition& library) : library_(library), graph_(&library) {}

FunctionGraph::FunctionGraph(FunctionLibraryDefinition& library, const NameAttrList& call) try
    : library_(library), graph_(&library), name_(call.name()) {
  const FunctionDef* function = nullptr;
  ThrowIfError(library.LookUpFunction(call.name(), &function));
  const OpDef& signature = function->signature();
  stateful_ = signature.is_stateful();
  NodeDef caller;
  *caller.mutable_attr() = call.attr();
  const Attrs attrs = DecodeAttrs(caller, signature);
  const FunctionBody body(*function, &attrs, [&](const NodeDef& def) { return library.FindOpDef(def.op()); });

  for (const DataType type : body.argument_types()) AddArgument(type);
  std::vector<Node*> nodes;
  for (int i = 0; i < body.num_nodes(); ++i) {
    nodes.push_back(AddConnectedNode(graph_, body.BoundNode(i), {}));
    Require(!nodes.back()->IsArg() && !nodes.back()->IsRetval(), "a function cannot hold {} nodes",
            nodes.back()->type_string());
  }
  const auto find = [&](BodyTensor tensor) {
    return tensor.is_argument() ? argument(tensor.index) : OutputTensor(nodes[tensor.node], tensor.index);
  };
  for (int i = 0; i < body.num_nodes(); ++i) {
    Node& node = *nodes[i];
    const FunctionBody::Inputs inputs = body.InputsOf(i);
    Require(std::ssize(inputs.data) == node.num_inputs(), "node '{}' has {} inputs, but needs {}", node.name(),
            inputs.data.size(), node.num_inputs());
    for (int input = 0; input < node.num_inputs(); ++input) {
      const OutputTensor source = find(inputs.data[input]);
      Require(TypeOf(source) == BaseType(node.input_type(input)), "input {} of node '{}' must not be {}", input,
              node.name(), TypeOf(source));
      graph_.AddEdge(source.node, source.index, &node, input);
    }
    for (const BodyTensor control : inputs.controls) graph_.AddControlEdge(find(control).node, &node, true);
  }
  for (const BodyTensor result : body.Results()) AddResult(find(result));
  for (const int node : body.ControlOutputs()) effects_.push_back(nodes[node]);
  std::ranges::sort(effects_, {}, &Node::id);
} catch (...) {
  RethrowWithContext(Format("in function '{}'", call.name()));
}

OutputTensor FunctionGraph::result(int i) const { return InputOf(*results_[i], 0); }

OutputTensor FunctionGraph::AddArgument(DataType type) {
  arguments_.push_back(AddConnectedNode(graph_, BoundaryNode("_Arg", type, num_arguments()), {}));
  return {arguments_.back(), 0};
}

void FunctionGraph::AddResult(OutputTensor value) {
  results_.push_back(AddConnectedNode(graph_, BoundaryNode("_Retval", TypeOf(value), num_results()), {value}));
}

void FunctionGraph::DeclareAllEffects() {
  const std::unordered_set<const Node*> declared(effects_.begin(), effects_.end());
  for (Node* node : graph_.op_nodes()) {
    if (node->op_def().is_stateful() && !node->IsArg() && !node->IsRetval() && !declared.contains(node))
      effects_.push_back(node);
  }
}

NameAttrList FunctionGraph::Store(std::string_view role) const {
  const std::string stem = Format("{}__{}", name_, role);
  FunctionSpecification spec{.name = stem, .control_outputs = {effects_.begin(), effects_.end()}};
  for (int n = library_.num_functions(); library_.Contains(spec.name); ++n) spec.name = Format("{}_{}", stem, n);
  for (const Node* node : graph_.op_nodes()) {
    if (!node->IsArg() && !node->IsRetval()) spec.body.push_back(node);
  }
  for (int i = 0; i < num_arguments(); ++i) spec.inputs.push_back(argument(i));
  for (int i = 0; i < num_results(); ++i) {
    spec.outputs.push_back(result(i));
    spec.output_names.push_back(Format("result{}", i));
  }
  ThrowIfError(library_.AddFunctionDef(MakeFunction(spec)));
  NameAttrList stored;
  stored.set_name(spec.name);
  return stored;
}

}  // namespace runnel::gradients
