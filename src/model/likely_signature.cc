// The inputs and outputs of a graph that does not declare them.

#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "model/node_defs.h"
#include "model/summary.h"
#include "ops/op.h"
#include "runnel/op_registry.h"
#include "runnel/tensor_id.h"

namespace runnel {
namespace {

using NodeSet = std::unordered_set<const NodeDef*>;

// A scope that is used again gets a number: "save_1".
bool IsInScope(const NodeDef& node, std::initializer_list<std::string_view> names) {
  for (std::string_view rest = node.name(); rest.find('/') != std::string_view::npos;
       rest.remove_prefix(rest.find('/') + 1)) {
    const std::string_view scope = rest.substr(0, rest.find('/'));
    if (IsOneOf(scope.substr(0, scope.find_last_not_of("_0123456789") + 1), names)) return true;
  }
  return false;
}

// Also its form for references.
bool Is(const NodeDef& node, std::string_view op) { return PlainForm(node.op()) == op; }

bool IsAssignment(const NodeDef& node) {
  return IsOneOf(node.op(), {"Assign", "AssignAdd", "AssignSub", "AssignVariableOp", "AssignAddVariableOp",
                             "AssignSubVariableOp"});
}

bool IsOptimizerStep(const NodeDef& node) {
  const OpRecord* record = FindOpRecord(node.op());
  return record != nullptr && (record->flags & kUpdatesInPlace) != 0 && !IsAssignment(node);
}

// Their signatures all read (variable, indices, updates).
bool ScattersIntoVariable(const NodeDef& node) {
  const OpDef* op = OpRegistry::Global()->FindOpDef(node.op());
  return op != nullptr && op->input_arg_size() == 3 && op->input_arg(2).name() == "updates" &&
         (op->input_arg(0).is_ref() || op->input_arg(0).type() == DT_RESOURCE);
}

// What it reads was computed for it: an update of a variable, or a check.
bool IsSink(const NodeDef& node) {
  return IsOptimizerStep(node) || IsAssignment(node) || ScattersIntoVariable(node) || node.op() == "Assert" ||
         IsInScope(node, {"AssertGuard"});
}

// Whether the node belongs to training, saving or initialising rather than to computing results.
bool IsHousekeeping(const NodeDef& node) {
  if (IsSink(node) || IsInScope(node, {"gradients", "save", "Initializer"})) return true;
  const std::string& op = node.op();
  const OpDef* signature = OpRegistry::Global()->FindOpDef(op);
  if (signature != nullptr && signature->output_arg().empty()) return true;
  return IsOneOf(op, {"IteratorToStringHandle", "Restore", "RestoreSlice", "RestoreV2", "ScalarSummary",
                      "HistogramSummary", "ImageSummary", "AudioSummary", "AudioSummaryV2", "TensorSummary",
                      "TensorSummaryV2", "MergeSummary", "StatsAggregatorSummary", "SummaryWriter"});
}

// Where a training graph takes its data from a pipeline, a caller feeds it instead.
bool IsPipelineEnd(const NodeDef& node) {
  return IsOneOf(node.op(), {"IteratorGetNext", "QueueDequeue", "QueueDequeueV2", "QueueDequeueMany",
                             "QueueDequeueManyV2", "QueueDequeueUpTo", "QueueDequeueUpToV2"});
}

bool IsInput(const NodeDef& node) {
  return IsPipelineEnd(node) || (IsPlaceholderOp(node.op()) && !IsHousekeeping(node));
}

// What a node takes over from those before it.
class Flow {
 public:
  Flow(const GraphDef& graph, const NodeIndex& index) : index_(index) {
    std::vector<const NodeDef*> inputs, optimizers;
    for (const NodeDef& node : graph.node()) {
      if (IsInput(node)) inputs.push_back(&node);
      if (IsOptimizerStep(node)) optimizers.push_back(&node);
      for (const std::string& input : node.input()) {
        if (const NodeDef* source = index.Find(input)) uses_[source].push_back({&node, IsControlInput(input)});
      }
    }
    fed = After(inputs, /*through_control=*/false);
    training = After(optimizers, /*through_control=*/true);
    FindNested(graph);
  }

  // The LoopCond that a loop's Switch obeys, or null.
  const NodeDef* LoopOf(const NodeDef* node) const {
    const bool is_switch = node != nullptr && Is(*node, "Switch") && node->input_size() > 1;
    const NodeDef* condition = is_switch ? index_.Find(node->input(1)) : nullptr;
    return condition != nullptr && condition->op() == "LoopCond" ? condition : nullptr;
  }

  NodeSet fed;       // Their values depend on an input.
  NodeSet training;  // Running them takes a step of an optimiser.
  NodeSet nested;    // They lie in a loop or a branch, so they may have no value or many.

 private:
  struct Use {
    const NodeDef* node;
    bool is_control;
  };

  NodeSet After(std::vector<const NodeDef*> waiting, bool through_control) {
    NodeSet reached;
    while (!waiting.empty()) {
      const NodeDef* node = waiting.back();
      waiting.pop_back();
      if (!reached.insert(node).second) continue;
      for (const Use& use : uses_[node]) {
        if (through_control || !use.is_control) waiting.push_back(use.node);
      }
    }
    return reached;
  }

  // How many loops and branches the node enters or leaves.
  int DepthChange(const NodeDef& node) const {
    if (Is(node, "Enter") || node.op() == "_SwitchN" || (Is(node, "Switch") && LoopOf(&node) == nullptr)) return 1;
    if (Is(node, "Exit")) return -1;
    const auto goes_round = [&](const std::string& input) {
      const NodeDef* source = index_.Find(input);
      return source != nullptr && Is(*source, "NextIteration");
    };
    return Is(node, "Merge") && std::ranges::none_of(node.input(), goes_round) ? -1 : 0;
  }

  // Visits each node after its inputs, leaving out the edges that go round a loop.
  void FindNested(const GraphDef& graph) {
    struct State {
      int waiting = 0;
      int depth = 0;
    };
    std::unordered_map<const NodeDef*, State> states;
    for (const auto& [source, uses] : uses_) {
      for (const Use& use : uses) states[use.node].waiting += Is(*source, "NextIteration") ? 0 : 1;
    }
    std::vector<const NodeDef*> ready;
    for (const NodeDef& node : graph.node()) {
      if (states[&node].waiting == 0) ready.push_back(&node);
    }
    while (!ready.empty()) {
      const NodeDef* node = ready.back();
      ready.pop_back();
      const int depth = std::max(states[node].depth + DepthChange(*node), 0);
      if (depth > 0) nested.insert(node);
      if (Is(*node, "NextIteration")) continue;
      for (const Use& use : uses_[node]) {
        State& state = states[use.node];
        state.depth = std::max(state.depth, depth);
        if (--state.waiting == 0) ready.push_back(use.node);
      }
    }
  }

  const NodeIndex& index_;
  std::unordered_map<const NodeDef*, std::vector<Use>> uses_;
};

// The nodes that depend on an input and that no result depends on, nor, with `sinks_use`, any sink.
std::vector<const NodeDef*> EndsOf(const GraphDef& graph, const NodeIndex& index, const Flow& flow, bool sinks_use) {
  const auto loop_left_by = [&](const NodeDef* node) {
    return node != nullptr && Is(*node, "Exit") && node->input_size() > 0 ? flow.LoopOf(index.Find(node->input(0)))
                                                                          : nullptr;
  };
  std::vector<const NodeDef*> ends;
  NodeSet used, used_loops;
  for (const NodeDef& node : graph.node()) {
    const bool computes = !IsHousekeeping(node) && !flow.training.contains(&node);
    if (computes) ends.push_back(&node);
    if (!computes && !(sinks_use && IsSink(node))) continue;
    for (const std::string& input : node.input()) {
      used.insert(index.Find(input));
      if (const NodeDef* loop = loop_left_by(index.Find(input))) used_loops.insert(loop);
    }
  }
  std::erase_if(ends, [&](const NodeDef* node) {
    // A loop hands out all its variables. If some are taken, the others are its counters and the like.
    return used.contains(node) || used_loops.contains(loop_left_by(node)) || flow.nested.contains(node) ||
           (!flow.fed.empty() && !flow.fed.contains(node)) || IsPlaceholderOp(node->op());
  });
  return ends;
}

std::vector<TensorSpec> OutputsOf(const std::vector<const NodeDef*>& ends, TypedGraph& typed) {
  std::vector<TensorSpec> outputs;
  for (const NodeDef* node : ends) {
    // The later outputs of these serve only their gradients.
    const bool has_one_result = IsOneOf(
        PlainForm(node->op()), {"Merge", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3",
                                "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits", "CTCLoss"});
    for (int i = 0; i < (has_one_result ? 1 : typed.CountOutputs(node->name())); ++i) {
      const TensorSpec output = typed.Describe(i == 0 ? node->name() : Format("{}:{}", node->name(), i));
      if (output.dtype != DT_RESOURCE && output.dtype != DT_VARIANT) outputs.push_back(output);
    }
  }
  std::ranges::sort(outputs, {}, &TensorSpec::name);
  return outputs;
}

std::vector<TensorSpec> InputsFor(const std::vector<TensorSpec>& outputs, const GraphDef& graph, const NodeIndex& index,
                                  TypedGraph& typed) {
  const auto is_piped = [&](const std::string& input) {
    const NodeDef* source = index.Find(input);
    return source != nullptr && !IsControlInput(input) && IsPipelineEnd(*source);
  };
  std::vector<TensorSpec> piped;
  for (const NodeDef& node : graph.node()) {
    for (const std::string& input : node.input()) {
      if (is_piped(input)) piped.push_back({.tensor = input});
    }
  }
  std::set<std::string> names;
  for (const NodeDef* node : index.Needed(outputs, piped)) {
    if (IsPlaceholderOp(node->op())) names.insert(node->name());
    for (const std::string& input : node->input()) {
      if (is_piped(input)) names.insert(ParseTensorName(input).ToString());
    }
  }
  std::vector<TensorSpec> inputs;
  for (const std::string& name : names) {
    inputs.push_back(typed.Describe(name));
    inputs.back().optional = index.Find(name)->op() == "PlaceholderWithDefault";
  }
  return inputs;
}

}  // namespace

ModelSignature LikelySignature(const GraphDef& graph, TypedGraph& typed) {
  const NodeIndex index(graph.node());
  const Flow flow(graph, index);
  ModelSignature signature;
  for (const bool sinks_use : {true, false}) {
    if (signature.outputs.empty()) signature.outputs = OutputsOf(EndsOf(graph, index, flow, sinks_use), typed);
  }
  std::vector<TensorSpec> needed = signature.outputs;
  for (const NodeDef& node : graph.node()) {
    if (signature.outputs.empty() && !IsHousekeeping(node)) needed.push_back({.tensor = node.name()});
  }
  signature.inputs = InputsFor(needed, graph, index, typed);
  return signature;
}

}  // namespace runnel
