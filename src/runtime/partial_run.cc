#include "runtime/partial_run.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "runnel/graph.h"
#include "runnel/tensor_id.h"
#include "runtime/run_metadata.h"

namespace runnel {
namespace {

std::string NameOf(const std::pair<const Node*, int>& slot) {
  return slot.first != nullptr ? TensorId(slot.first->name(), slot.second).ToString() : "a null operation";
}

// How a node changes the number of conditionals and loops around a value. A loop counts twice: once from its Enter and
// once from its Switch.
int NestingChange(const Node& node) {
  if (node.IsSwitch() || node.IsEnter()) return 1;
  if (node.IsExit()) return -2;
  const auto sources = node.in_nodes();
  return node.IsMerge() && std::none_of(sources.begin(), sources.end(), IsNextIteration) ? -1 : 0;
}

std::unique_lock<std::mutex> Lock(std::mutex* mutex) {
  return mutex != nullptr ? std::unique_lock(*mutex) : std::unique_lock<std::mutex>();
}

}  // namespace

PartialRun::PartialRun(GraphSession& session, std::mutex* graph_mutex, const RunSpec& whole)
    : session_(session), graph_mutex_(graph_mutex), unrun_targets_(whole.targets.begin(), whole.targets.end()) {
  for (const Slot& feed : SlotsOf(whole.feeds)) Require(unfed_.insert(feed).second, "'{}' is fed twice", NameOf(feed));
  for (const Slot& fetch : SlotsOf(whole.fetches)) unfetched_.insert(fetch);
  const auto lock = Lock(graph_mutex_);
  const std::vector<const Node*> nodes = NodesNeededBy(session.graph(), whole);
  unrun_.insert(nodes.begin(), nodes.end());
  FindEnclosedNodes(nodes);
}

std::vector<PartialRun::Slot> PartialRun::SlotsOf(Span<const Endpoint> endpoints) {
  std::vector<Slot> slots;
  for (const auto& [node, index] : endpoints) slots.emplace_back(node, index);
  return slots;
}

void PartialRun::FindEnclosedNodes(Span<const Node* const> nodes) {
  const auto counts = [&](const Edge* edge) { return unrun_.contains(edge->src()) && !edge->src()->IsNextIteration(); };
  std::unordered_map<const Node*, int64_t> waiting;
  std::unordered_map<const Node*, int> nesting;
  std::vector<const Node*> ready;
  for (const Node* node : nodes) {
    waiting[node] = std::count_if(node->in_edges().begin(), node->in_edges().end(), counts);
    if (waiting[node] == 0) ready.push_back(node);
  }
  while (!ready.empty()) {
    const Node* node = ready.back();
    ready.pop_back();
    const int depth = std::max(nesting[node] + NestingChange(*node), 0);
    if (depth > 0) enclosed_.insert(node);
    for (const Edge* edge : node->out_edges()) {
      if (!counts(edge) || !unrun_.contains(edge->dst())) continue;
      nesting[edge->dst()] = std::max(nesting[edge->dst()], depth);
      if (--waiting[edge->dst()] == 0) ready.push_back(edge->dst());
    }
  }
}

std::vector<PartialRun::Slot> PartialRun::Frontier(Span<const Node* const> nodes, const std::set<Slot>& still_wanted,
                                                   const std::set<Slot>& still_unfed) const {
  const std::set<const Node*> now(nodes.begin(), nodes.end());
  std::set<Slot> frontier;
  for (const Node* node : nodes) {
    if (enclosed_.contains(node)) continue;
    frontier.emplace(node, kControlSlot);
    for (int i = 0; i < node->num_outputs(); ++i) {
      if (still_wanted.contains({node, i})) frontier.emplace(node, i);
    }
    for (const Edge* edge : node->out_edges()) {
      const Node* reader = edge->dst();
      // A reference is found again, so that its reader sees the variable itself.
      const bool again = !now.contains(reader) || enclosed_.contains(reader);
      if (again && unrun_.contains(reader) && !IsRefType(reader->input_type(edge->dst_input()))) {
        frontier.emplace(node, edge->src_output());
      }
    }
  }
  std::erase_if(frontier, [&](const Slot& slot) { return still_unfed.contains(slot); });
  return {frontier.begin(), frontier.end()};
}

bool PartialRun::Continue(const RunSpec& spec, Span<const Tensor* const> feeds, Span<Tensor* const> results) {
  const std::lock_guard turn(mutex_);
  std::set<Slot> unfed = unfed_;
  std::set<Slot> unfetched = unfetched_;
  std::map<Slot, Tensor> values = values_;
  const std::vector<Slot> given = SlotsOf(spec.feeds);
  const std::vector<Slot> asked = SlotsOf(spec.fetches);
  for (size_t i = 0; i < given.size(); ++i) {
    Require(unfed.erase(given[i]) == 1, "{} has been fed already, or was not set up as a feed", NameOf(given[i]));
    values[given[i]] = *feeds[i];
  }
  std::vector<Endpoint> fetches;
  for (const Slot& slot : asked) {
    Require(unfetched_.contains(slot), "{} has been fetched already, or was not set up as a fetch", NameOf(slot));
    if (unfetched.erase(slot) == 1 && !values.contains(slot)) fetches.push_back({slot.first, slot.second});
  }
  // Targets run with the last call, unless one asks for them sooner.
  const bool last = unfed.empty() && unfetched.empty();
  std::vector<const Node*> targets;
  std::vector<const Node*> later_targets;
  for (const Node* node : unrun_targets_) {
    const bool now = last || std::find(spec.targets.begin(), spec.targets.end(), node) != spec.targets.end();
    if (!values.contains({node, kControlSlot})) (now ? targets : later_targets).push_back(node);
  }

  std::vector<Endpoint> known;
  std::vector<const Tensor*> known_values;
  for (const auto& [slot, value] : values) {
    if (slot.second == kControlSlot) continue;
    known.push_back({slot.first, slot.second});
    known_values.push_back(&value);
  }
  std::vector<const Node*> nodes;
  {
    const auto lock = Lock(graph_mutex_);
    nodes = NodesNeededBy(session_.graph(), {known, fetches, targets});
    const auto require_fed = [&](const Slot& slot) {
      if (unfed.contains(slot)) Reject("this part of the run needs {}, which has not been fed yet", NameOf(slot));
    };
    for (const Slot& slot : asked) require_fed(slot);
    for (const Node* node : nodes) {
      for (const Edge* edge : node->in_edges()) require_fed({edge->src(), edge->src_output()});
    }
    for (const Slot& slot : Frontier(nodes, unfetched, unfed)) {
      if (slot.second == kControlSlot) {
        values[slot];
      } else if (!values.contains(slot)) {
        fetches.push_back({slot.first, slot.second});
      }
    }
  }

  std::vector<Tensor> fetched(fetches.size());
  std::vector<Tensor*> pointers;
  for (Tensor& tensor : fetched) pointers.push_back(&tensor);
  if (!nodes.empty()) session_.Run({known, fetches, targets}, known_values, pointers);
  for (size_t i = 0; i < fetches.size(); ++i) values[{fetches[i].node, fetches[i].index}] = std::move(fetched[i]);
  for (size_t i = 0; i < asked.size(); ++i) *results[i] = values.at(asked[i]);

  for (const Node* node : nodes) {
    if (!enclosed_.contains(node)) unrun_.erase(node);
  }
  unfed_ = std::move(unfed);
  unfetched_ = std::move(unfetched);
  unrun_targets_ = std::move(later_targets);
  values_ = std::move(values);
  return last;
}

}  // namespace runnel
