#include "runtime/state_keys.h"

#include <algorithm>
#include <map>
#include <utility>

#include "runnel/graph.h"
#include "runtime/captured_variables.h"
#include "runtime/graph_variables.h"
#include "runtime/run_metadata.h"

namespace runnel {
namespace {

void AddNeeded(const Graph& graph, const RunSpec& spec, std::set<const Node*>& nodes) {
  for (const Node* node : NodesNeededBy(graph, spec)) nodes.insert(node);
}

}  // namespace

StateKeys::StateKeys(const Graph& graph, const LoadedModel& model, const SavedObjectGraph& objects,
                     const TrackableObjectGraph& stored) {
  const NodeFinder nodes(graph);
  const Endpoint prefix = nodes.Find(model.def.saver_def().filename_tensor_name());
  const Node* restore = nodes.Find(model.def.saver_def().restore_op_name()).node;
  if (prefix.node != nullptr && restore != nullptr) {
    const RunSpec spec{.feeds = {&prefix, 1}, .targets = {&restore, 1}};
    restored_ = TraceRestoredParts(graph, spec);
    AddNeeded(graph, spec, used_by_saver_);
  }
  for (const Edge* edge : graph.edges()) {
    const std::string_view key = KeyOfObject(stored, CapturedObject(objects, *edge));
    if (!key.empty() && NamesVariable(*edge->src())) captured_.push_back({edge->src(), 0, std::string(key)});
  }
  std::vector<Endpoint> outputs;
  for (const BoundSignature& signature : model.signatures) {
    for (const BoundSignature::Slot& output : signature.outputs) {
      if (output.endpoint.node != nullptr) outputs.push_back(output.endpoint);
    }
  }
  AddNeeded(graph, {.fetches = outputs}, used_by_signatures_);
}

bool StateKeys::Assign(std::vector<SavedState>& states, const std::string& new_prefix) {
  // Each with whether the saver reads it there.
  std::multimap<std::pair<const Node*, int>, std::pair<const RestoredPart*, bool>> origins;
  std::set<std::string> known;
  for (const std::vector<RestoredPart>* list : {&restored_, &captured_}) {
    for (const RestoredPart& part : *list) {
      origins.insert({{part.node, part.part}, {&part, list == &restored_}});
      known.insert(part.key);
    }
  }
  // Two variables may have come from one key, and have parted since. It goes to the one that gives results.
  std::ranges::stable_partition(states,
                                [&](const SavedState& state) { return used_by_signatures_.contains(state.node); });

  std::set<std::pair<std::string, std::string>> taken;
  bool all_restored = true;
  for (SavedState& state : states) {
    for (int i = 0; i < std::ssize(state.keys); ++i) {
      bool has_key = false;
      bool is_restored = false;
      for (auto [at, end] = origins.equal_range({state.node, i}); at != end; ++at) {
        const auto [origin, by_saver] = at->second;
        if (!taken.emplace(origin->key, origin->slice).second) continue;
        is_restored = is_restored || by_saver;
        if (std::exchange(has_key, true)) {
          copies_.push_back({origin->key, state.values[i], TensorSlice::Parse(origin->slice)});
        } else {
          state.keys[i] = origin->key;
          state.slice = origin->slice;
        }
      }
      // The saver may insist on the shape that the graph declares.
      const Tensor& value = state.values[i];
      const bool fits = !NamesVariable(*state.node) || VariableTakes(*state.node, value.dtype(), value.shape());
      all_restored = all_restored && is_restored && fits;
      if (has_key) continue;
      // A saver that cannot be followed most likely goes by the node's name too.
      if (!used_by_saver_.contains(state.node)) state.keys[i].insert(0, new_prefix);
      while (!known.insert(state.keys[i]).second) state.keys[i] += '_';
    }
  }
  return all_restored;
}

}  // namespace runnel
