#include "gradients/function_graph.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "graph/attr_conversion.h"
#include "graph/make_function.h"

namespace runnel::gradients {
namespace {

// Gives the placeholders in `value` what the call says.
void Bind(AttrValue& value, const AttrValueMap& bindings) {
  const auto bind_function = [&](NameAttrList& function) {
    for (auto& [name, inner] : *function.mutable_attr()) Bind(inner, bindings);
  };
  if (value.value_case() == AttrValue::kPlaceholder) {
    const auto found = bindings.find(value.placeholder());
    Require(found != bindings.end(), "the call lacks the attribute '{}'", value.placeholder());
    value = found->second;
  } else if (value.has_func()) {
    bind_function(*value.mutable_func());
  } else if (value.has_list()) {
    for (NameAttrList& function : *value.mutable_list()->mutable_func()) bind_function(function);
  }
}

// Resolves what a function's nodes take as inputs: "argument", "argument:1", "node:output" or "node:output:1".
class Names {
 public:
  void AddArgument(const std::string& name, OutputTensor tensor) { arguments_[name].push_back(tensor); }
  void AddNode(Node* node) {
    Require(nodes_.emplace(node->name(), node).second, "two nodes are named '{}'", node->name());
  }

  Node* FindNode(std::string_view name) const {
    if (const auto found = nodes_.find(name); found != nodes_.end()) return found->second;
    return FindTensors(name).at(0).node;
  }

  std::vector<OutputTensor> FindTensors(std::string_view text) const {
    std::string_view rest = text;
    const auto next_part = [&] {
      const std::string_view part = rest.substr(0, rest.find(':'));
      rest.remove_prefix(std::min(rest.size(), part.size() + 1));
      return part;
    };
    const std::string_view name = next_part();
    const auto argument = arguments_.find(name);
    const auto node = nodes_.find(name);
    const auto pick = [&](int count) {
      if (rest.empty()) return std::pair(0, count);
      int index = -1;
      std::from_chars(rest.data(), rest.data() + rest.size(), index);
      Require(index >= 0 && index < count, "there is no tensor '{}'", text);
      return std::pair(index, index + 1);
    };
    if (argument != arguments_.end() && (node == nodes_.end() || rest.empty())) {
      const auto [begin, end] = pick(static_cast<int>(argument->second.size()));
      return {argument->second.begin() + begin, argument->second.begin() + end};
    }
    Require(node != nodes_.end(), "there is no tensor '{}'", text);
    NameRangeMap ranges;
    ThrowIfError(NameRangesForNode(node->second->attrs(), node->second->op_def(), nullptr, &ranges));
    const auto range = ranges.find(next_part());
    Require(range != ranges.end(), "there is no tensor '{}'", text);
    const auto [begin, end] = pick(range->second.second - range->second.first);
    std::vector<OutputTensor> tensors;
    for (int i = begin; i < end; ++i) tensors.emplace_back(node->second, range->second.first + i);
    return tensors;
  }

 private:
  std::unordered_map<std::string_view, std::vector<OutputTensor>> arguments_;
  std::unordered_map<std::string_view, Node*> nodes_;
};

void ConnectInputs(Graph& graph, Node& node, const Names& names) {
  int count = 0;
  for (const std::string& input : node.requested_inputs()) {
    if (input.starts_with('^')) {
      graph.AddControlEdge(names.FindNode(std::string_view(input).substr(1)), &node, true);
      continue;
    }
    for (const OutputTensor& source : names.FindTensors(input)) {
      Require(TypeOf(source) == BaseType(node.input_type(count)), "input {} of node '{}' must not be {}", count,
              node.name(), TypeOf(source));
      graph.AddEdge(source.node, source.index, &node, count++);
    }
  }
  Require(count == node.num_inputs(), "node '{}' has {} inputs, but needs {}", node.name(), count, node.num_inputs());
}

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
  AddDefaultsToNodeDef(signature, &caller);
  const Attrs attrs = DecodeAttrs(caller, signature);

  Names names;
  for (const OpDef::ArgDef& argument : signature.input_arg()) {
    std::vector<DataType> types;
    ArgTypes(argument, attrs, types);
    for (const DataType type : types) names.AddArgument(argument.name(), AddArgument(type));
  }
  std::vector<Node*> nodes;
  for (NodeDef def : function->node_def()) {
    for (auto& [name, value] : *def.mutable_attr()) Bind(value, caller.attr());
    nodes.push_back(AddConnectedNode(graph_, std::move(def), {}));
    Require(!nodes.back()->IsArg() && !nodes.back()->IsRetval(), "a function cannot hold {} nodes",
            nodes.back()->type_string());
    names.AddNode(nodes.back());
  }
  for (Node* node : nodes) ConnectInputs(graph_, *node, names);
  for (const OpDef::ArgDef& result : signature.output_arg()) {
    const auto found = function->ret().find(result.name());
    Require(found != function->ret().end(), "nothing gives the result '{}'", result.name());
    for (const OutputTensor& value : names.FindTensors(found->second)) AddResult(value);
  }
  for (const auto& [name, node] : function->control_ret()) effects_.push_back(names.FindNode(node));
  std::sort(effects_.begin(), effects_.end(), [](const Node* a, const Node* b) { return a->id() < b->id(); });
  effects_.erase(std::unique(effects_.begin(), effects_.end()), effects_.end());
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
