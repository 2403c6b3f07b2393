#include "model/flat_graph.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/error.h"
#include "graph/function_body.h"
#include "graph/implementations.h"
#include "runnel/node_def_util.h"
#include "runnel/op_registry.h"
#include "runnel/tensor_id.h"

namespace runnel {
namespace {

// Far beyond any real model; calls that recurse would otherwise go on for ever.
constexpr int kMaxNodes = 500'000;
constexpr size_t kMaxInlinedName = 1000;

// A name that a node may have, from one that a signature gives to a tensor.
std::string AsNodeName(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return (c > 127 || !std::isalnum(c)) && c != '.' && c != '/'; },
      '_');
  return IsValidNodeName(name) ? name : "t" + name;
}

// Null unless the node calls one function that is the same for every caller.
const FunctionDef* Callee(const NodeDef& node, const FunctionIndex& functions) {
  const bool is_call = IsOneOf(node.op(), {"PartitionedCall", "StatefulPartitionedCall"});
  const FunctionDef* function = functions.Find(is_call ? AttrOf(node, "f").func().name() : node.op());
  return function != nullptr && function->signature().attr().empty() ? function : nullptr;
}

}  // namespace

const OpDef* SignatureOfOp(const NodeDef& node, const FunctionIndex& functions) {
  const FunctionDef* function = functions.Find(node.op());
  return function != nullptr ? &function->signature() : OpRegistry::Global()->FindOpDef(node.op());
}

FlatGraph::FlatGraph(const GraphDef& source, ModelSignature signature) : signature_(std::move(signature)) {
  const std::vector<const NodeDef*> needed = NodeIndex(source.node()).Needed(signature_.outputs, signature_.inputs);
  const FunctionDefLibrary library = WithCpuImplementations(source.library());
  const FunctionIndex functions(library);
  for (const FunctionDef* function : functions.Needed(needed)) *def_.mutable_library()->add_function() = *function;
  *def_.mutable_versions() = source.versions();
  bool has_frames = false;
  for (const NodeDef* node : needed) {
    *def_.add_node() = *node;
    names_.emplace(node->name(), 0);
    has_frames |= PlainForm(node->op()) == "Switch";
  }
  for (TensorSpec& output : signature_.outputs) {
    // An output that a bare graph names after its node keeps that node.
    if (output.tensor == output.name + ":0" && names_.contains(output.name)) continue;
    NodeDef& node = AddNode(AsNodeName(output.name), "Identity");
    node.add_input(std::exchange(output.tensor, node.name() + ":0"));
    AddNodeAttr("T", output.dtype, &node);
  }
  CutAtInputs();
  for (int i = 0; i < def_.node_size(); ++i) {
    NodeDef& node = *def_.mutable_node(i);
    if (const FunctionDef* function = Callee(node, functions)) Inline(node, *function, functions, has_frames);
    Require(def_.node_size() <= kMaxNodes, "the graph has over {} nodes once its functions are inlined", kMaxNodes);
    node.clear_device();
    node.mutable_attr()->erase(kColocationAttrName);
  }
}

std::string FlatGraph::UniqueName(std::string_view name) {
  std::string unique(name);
  while (!names_.emplace(unique, 0).second) unique = Format("{}_{}", name, ++names_[std::string(name)]);
  return unique;
}

NodeDef& FlatGraph::AddNode(std::string_view name, std::string_view op) {
  NodeDef& node = *def_.add_node();
  node.set_name(UniqueName(name));
  node.set_op(std::string(op));
  return node;
}

void FlatGraph::CutAtInputs() {
  std::map<SafeTensorId, std::string> placeholders;
  for (TensorSpec& input : signature_.inputs) {
    std::string& name = placeholders[ParseTensorName(input.tensor)];
    if (name.empty()) {
      NodeDef& node = AddNode(NodeOfInput(input.tensor), "Placeholder");
      AddNodeAttr("dtype", input.dtype, &node);
      AddNodeAttr("shape", input.shape, &node);
      name = node.name();
    }
    input.tensor = name + ":0";
  }
  for (NodeDef& node : *def_.mutable_node()) {
    for (std::string& input : *node.mutable_input()) {
      if (const auto found = placeholders.find(ParseTensorName(input)); found != placeholders.end())
        input = found->second;
    }
  }
}

// The call becomes an IdentityN of the results, which waits for the function's side effects.
void FlatGraph::Inline(NodeDef& call, const FunctionDef& function, const FunctionIndex& functions,
                       bool has_frames) try {
  const OpDef& signature = function.signature();
  const int arguments = signature.input_arg_size();
  Require(std::count_if(call.input().begin(), call.input().end(), std::not_fn(IsControlInput)) == arguments,
          "'{}' does not give it its {} arguments", call.name(), arguments);
  // The body starts only once the call could, and in its frame.
  std::string start;
  if (has_frames || call.input_size() > arguments) {
    NodeDef& node = AddNode(call.name() + "/start", "NoOp");
    for (const std::string& input : call.input()) {
      if (IsControlInput(input)) node.add_input(input);
    }
    if (arguments > 0) {
      NodeDef& first = AddNode(node.name() + "/argument", "Identity");
      first.add_input(call.input(0));
      AddNodeAttr("T", signature.input_arg(0).type(), &first);
      node.add_input("^" + first.name());
    }
    start = "^" + node.name();
  }

  const FunctionBody body(function, nullptr, [&](const NodeDef& node) { return SignatureOfOp(node, functions); });
  std::vector<std::string> argument_names;
  for (int i = 0; i < arguments; ++i) {
    NodeDef& node = AddNode(signature.input_arg(i).name() + "/argument", "Identity");
    node.add_input(call.input(i));
    if (!start.empty()) node.add_input(start);
    AddNodeAttr("T", signature.input_arg(i).type(), &node);
    argument_names.push_back(node.name());
  }
  const int first = def_.node_size();
  for (const NodeDef& original : function.node_def()) {
    const bool is_taken = names_.contains(original.name()) && call.name().size() < kMaxInlinedName;
    NodeDef& node = *def_.add_node() = original;
    node.set_name(UniqueName(is_taken || !IsValidNodeName(original.name()) ? call.name() + "/" + original.name()
                                                                           : original.name()));
  }
  const auto name_of = [&](BodyTensor tensor) {
    return tensor.is_argument() ? argument_names[tensor.index]
                                : TensorName(def_.node(first + tensor.node).name(), tensor.index);
  };
  for (int i = 0; i < body.num_nodes(); ++i) {
    const FunctionBody::Inputs inputs = body.InputsOf(i);
    NodeDef& node = *def_.mutable_node(first + i);
    node.clear_input();
    for (const BodyTensor tensor : inputs.data) node.add_input(name_of(tensor));
    for (const BodyTensor control : inputs.controls) node.add_input("^" + name_of(control));
    if (node.input().empty() && !start.empty()) node.add_input(start);
  }

  NodeDef results;
  results.set_name(call.name());
  results.set_op(signature.output_arg().empty() ? "NoOp" : "IdentityN");
  std::vector<DataType> types;
  for (const BodyTensor result : body.Results(&types)) results.add_input(name_of(result));
  if (!types.empty()) AddNodeAttr("T", types, &results);
  for (const int node : body.ControlOutputs()) results.add_input("^" + name_of({node, 0}));
  call = std::move(results);
} catch (...) {
  RethrowWithContext(Format("function '{}'", function.signature().name()));
}

void FlatGraph::Simplify() {
  Prune();
  DropIdleControlEdges();
  BypassIdentities();
  Prune();
}

// Waiting matters only for a node that has an effect or may not run, or that comes after such a one.
void FlatGraph::DropIdleControlEdges() {
  const FunctionIndex functions(def_.library());
  std::unordered_set<std::string_view> idle;
  for (NodeDef& node : *def_.mutable_node()) {
    const auto is_idle = [&](const std::string& input) { return idle.contains(NodeOfInput(input)); };
    auto& inputs = *node.mutable_input();
    inputs.erase(std::remove_if(inputs.begin(), inputs.end(),
                                [&](const std::string& input) { return IsControlInput(input) && is_idle(input); }),
                 inputs.end());
    const OpDef* op = SignatureOfOp(node, functions);
    const bool is_plain =
        op != nullptr && !op->is_stateful() && !IsOneOf(PlainForm(node.op()), {"Switch", "_SwitchN", "Enter"});
    if (is_plain && std::all_of(inputs.begin(), inputs.end(), is_idle)) idle.insert(node.name());
  }
}

void FlatGraph::BypassIdentities() {
  std::unordered_map<std::string_view, const NodeDef*> identities;
  for (NodeDef& node : *def_.mutable_node()) {
    for (std::string& input : *node.mutable_input()) {
      const TensorId id = ParseTensorName(input);
      const auto found = identities.find(id.node());
      if (found != identities.end() && id.index() >= 0 && id.index() < found->second->input_size())
        input = found->second->input(id.index());
    }
    if (IsOneOf(node.op(), {"Identity", "IdentityN"}) &&
        std::none_of(node.input().begin(), node.input().end(), IsControlInput)) {
      identities.emplace(node.name(), &node);
    }
  }
}

void FlatGraph::Prune() {
  std::vector<TensorSpec> ends = signature_.inputs;
  ends.insert(ends.end(), signature_.outputs.begin(), signature_.outputs.end());
  const std::vector<const NodeDef*> needed = NodeIndex(def_.node()).Needed(ends);
  FunctionDefLibrary library;
  for (const FunctionDef* function : FunctionIndex(def_.library()).Needed(needed)) *library.add_function() = *function;
  NodeDefs nodes;
  // They are this graph's own, and large constants are not worth copying.
  for (const NodeDef* node : needed) nodes.Add(std::move(*const_cast<NodeDef*>(node)));
  def_.mutable_node()->Swap(&nodes);
  def_.mutable_library()->Swap(&library);
}

}  // namespace runnel
