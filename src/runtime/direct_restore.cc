#include "runtime/direct_restore.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/function_body.h"
#include "graph/tensor_proto.h"
#include "runnel/graph.h"
#include "runnel/tensor_id.h"
#include "runtime/graph_variables.h"
#include "runtime/run_metadata.h"

namespace runnel {
namespace {

// Far more than any saver writes. They also end cycles.
constexpr int kMaxCallDepth = 4;
constexpr int kMaxIdentities = 16;

// Where a tensor comes from. All null if that is not known.
struct Origin {
  bool is_prefix = false;
  const Node* state = nullptr;  // A node of the graph that gives a variable or another resource.
  const NodeDef* producer = nullptr;
  int output = 0;
};

// The graph's own nodes, or those of one call.
struct Body {
  // Where the tensor that `input` names was made. A faulty input is left for the ordinary run to report.
  Origin Find(std::string_view input) const {
    if (!function) {
      const TensorId id = ParseTensorName(input);
      const auto found = in_graph.find(id.node());
      if (found == in_graph.end() || id.index() == kControlSlot) return {};
      Origin origin = found->second;
      origin.output = id.index();
      return origin;
    }
    std::vector<BodyTensor> tensors;
    if (!CatchBadInput([&] { function->Resolve(input, tensors); }).ok() || tensors.size() != 1) return {};
    const auto [node, index] = tensors[0];
    return tensors[0].is_argument() ? arguments[index] : Origin{.producer = &function->node(node), .output = index};
  }

  std::vector<const NodeDef*> nodes;
  std::unordered_map<std::string_view, Origin> in_graph;  // Its nodes and feeds.
  std::optional<FunctionBody> function;
  std::vector<Origin> arguments;
};

bool IsPassThrough(const NodeDef& node) { return node.op() == "Identity" || node.op() == "PlaceholderWithDefault"; }

// Whether a function's results wait for all its assignments, as a call must before it may count as making them.
bool RunsEveryAssignment(const FunctionBody& function) {
  std::vector<bool> awaited(function.num_nodes());
  for (const int node : function.ControlOutputs()) awaited[node] = true;
  for (int i = 0; i < function.num_nodes(); ++i) {
    if (function.node(i).op() == "AssignVariableOp" && !awaited[i]) return false;
  }
  return true;
}

class Tracer {
 public:
  explicit Tracer(const FunctionLibraryDefinition& library) : library_(library) {}

  // Returns whether the body does nothing but copy into variables.
  bool Trace(const Body& body, int depth) {
    bool plain = true;
    for (const NodeDef* node : body.nodes) plain = TraceNode(body, *node, depth) && plain;
    return plain;
  }

  std::vector<RestoredVariable> restored;
  std::vector<RestoredPart> parts;

 private:
  bool TraceNode(const Body& body, const NodeDef& node, int depth) {
    const std::string& op = node.op();
    if (op == "AssignVariableOp" || op == "Assign") return TraceAssignment(body, node);
    if (op == "StatefulPartitionedCall") return depth < kMaxCallDepth && TraceCall(body, node, depth);
    if (op == "RestoreV2") return TraceRead(body, node);
    if (op == "LookupTableImportV2") {
      for (const int part : {0, 1}) TracePart(body, node, part);
    }
    const Node* state = body.function ? nullptr : body.in_graph.at(node.name()).state;
    return IsPassThrough(node) || op == "Const" || op == "NoOp" || (state != nullptr && NamesVariable(*state));
  }

  // Looks through the nodes that only pass a tensor on.
  static Origin Follow(const Body& body, const NodeDef& node, int input, int hops = 0) {
    if (input >= node.input_size() || hops > kMaxIdentities) return {};
    const Origin origin = body.Find(node.input(input));
    // An argument comes already followed, as far as the caller could.
    if (origin.producer == nullptr || !IsPassThrough(*origin.producer)) return origin;
    return Follow(body, *origin.producer, 0, hops + 1);
  }

  static bool ReadStrings(const Origin& origin, size_t count, Tensor& strings) {
    const TensorProto* value = nullptr;
    if (origin.producer == nullptr || origin.producer->op() != "Const") return false;
    if (!TryGetNodeAttr(*origin.producer, "value", &value) || value->dtype() != DT_STRING) return false;
    strings = TensorFromProto(*value);
    return strings.dims() == 1 && strings.NumElements() == count;
  }

  bool TraceRead(const Body& body, const NodeDef& node) {
    if (reads_.contains(&node)) return true;
    const AttrValue* types = AttrSlice(node).Find("dtypes");
    Tensor keys;
    Tensor slices;
    if (types == nullptr || !Follow(body, node, 0).is_prefix ||
        !ReadStrings(Follow(body, node, 1), types->list().type_size(), keys) ||
        !ReadStrings(Follow(body, node, 2), types->list().type_size(), slices)) {
      return false;
    }
    reads_[&node] = {restored.size(), types->list().type_size()};
    for (int i = 0; i < types->list().type_size(); ++i) {
      restored.push_back({nullptr, std::string(keys.base<tstring>()[i].view()),
                          std::string(slices.base<tstring>()[i].view()), types->list().type(i)});
    }
    return true;
  }

  bool IsRead(const Body& body, const Origin& value) {
    return value.producer != nullptr && value.producer->op() == "RestoreV2" && TraceRead(body, *value.producer);
  }

  // The read that the node stores, from the input after `part`, in the resource of its first. Null if there is none.
  RestoredVariable* TracePart(const Body& body, const NodeDef& node, int part) {
    const Node* state = Follow(body, node, 0).state;
    const Origin value = Follow(body, node, 1 + part);
    if (state == nullptr || !IsRead(body, value)) return nullptr;
    const auto [first, count] = reads_.at(value.producer);
    if (value.output < 0 || value.output >= count) return nullptr;
    RestoredVariable& read = restored[first + value.output];
    parts.push_back({state, part, read.key, read.slice});
    return &read;
  }

  // With one assignment to each variable and no reads, the order does not matter.
  bool TraceAssignment(const Body& body, const NodeDef& node) {
    RestoredVariable* read = TracePart(body, node, 0);
    const Node* variable = read != nullptr ? parts.back().node : nullptr;
    return variable != nullptr && NamesVariable(*variable) && assigned_.insert(variable).second &&
           std::exchange(read->variable, variable) == nullptr;
  }

  bool TraceCall(const Body& caller, const NodeDef& node, int depth) {
    const NameAttrList* callee = nullptr;
    const FunctionDef* function = TryGetNodeAttr(node, "f", &callee) ? library_.Find(callee->name()) : nullptr;
    if (function == nullptr || !called_.insert(function).second) return false;
    Body body;
    bool assigns = false;
    const Status readable = CatchBadInput([&] {
      body.function.emplace(*function, nullptr, [&](const NodeDef& def) { return library_.FindOpDef(def.op()); });
      assigns = RunsEveryAssignment(*body.function);
    });
    if (!readable.ok()) return false;
    for (int i = 0; i < body.function->argument_types().size(); ++i) {
      // What else the caller computes would be looked up in the wrong body.
      const Origin argument = Follow(caller, node, i);
      body.arguments.push_back(IsRead(caller, argument) ? argument : Origin{argument.is_prefix, argument.state});
    }
    for (int i = 0; i < body.function->num_nodes(); ++i) body.nodes.push_back(&body.function->node(i));
    return Trace(body, depth + 1) && assigns;
  }

  const FunctionLibraryDefinition& library_;
  std::unordered_map<const NodeDef*, std::pair<size_t, int>> reads_;  // The start and length in `restored`.
  std::unordered_set<const Node*> assigned_;
  std::unordered_set<const FunctionDef*> called_;
};

Body BodyOf(const Graph& graph, const RunSpec& spec) {
  Body body;
  for (const Node* node : NodesNeededBy(graph, spec)) {
    const bool is_state = NamesVariable(*node) || (node->num_inputs() == 0 && node->output_type(0) == DT_RESOURCE);
    body.nodes.push_back(&node->def());
    body.in_graph[node->name()] = {.state = is_state ? node : nullptr, .producer = &node->def()};
  }
  for (const Endpoint& feed : spec.feeds) body.in_graph[feed.node->name()] = {.is_prefix = &feed == spec.feeds.begin()};
  return body;
}

}  // namespace

std::optional<std::vector<RestoredVariable>> TraceRestore(const Graph& graph, const RunSpec& spec) {
  if (std::ranges::any_of(spec.feeds, [](const Endpoint& feed) { return feed.node->num_outputs() != 1; })) return {};
  Tracer tracer(graph.flib_def());
  if (!tracer.Trace(BodyOf(graph, spec), 0)) return {};
  return std::move(tracer.restored);
}

std::vector<RestoredPart> TraceRestoredParts(const Graph& graph, const RunSpec& spec) {
  Tracer tracer(graph.flib_def());
  tracer.Trace(BodyOf(graph, spec), 0);
  return std::move(tracer.parts);
}

bool RestoreDirectly(Span<const RestoredVariable> variables, const CheckpointReader& checkpoint,
                     ResourceManager& resources, ThreadPool& pool) {
  std::vector<CheckpointReader::Request> requests;
  requests.reserve(variables.size());
  for (const auto& [variable, key, slice_spec, dtype] : variables) {
    const CheckpointReader::Entry& stored = checkpoint.entry(key);
    const std::optional<TensorSlice> slice = TensorSlice::Parse(slice_spec);
    if (stored.dtype != dtype) return false;
    if (variable != nullptr && !VariableTakes(*variable, dtype, slice ? slice->shape() : stored.shape)) return false;
    requests.push_back({key, slice});
  }
  std::vector<Tensor> values = checkpoint.Read(requests, pool);
  for (size_t i = 0; i < values.size(); ++i) {
    if (variables[i].variable != nullptr) SetVariable(resources, *variables[i].variable, std::move(values[i]));
  }
  return true;
}

}  // namespace runnel
