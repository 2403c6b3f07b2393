#pragma once

#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "runtime/graph_session.h"

namespace runnel {

// One run made in several calls. Each call also fetches what later ones will need of its nodes, and those are fed it,
// so that no node runs twice. The exception is what lies inside a v1 conditional or loop, which cannot be fetched.
// Calls take turns.
class PartialRun {
 public:
  // `whole` names all the feeds, fetches and targets. The mutex is the session's.
  PartialRun(GraphSession& session, std::mutex* graph_mutex, const RunSpec& whole);

  // Returns whether nothing is left to feed or fetch. A call that is refused changes nothing.
  bool Continue(const RunSpec& spec, Span<const Tensor* const> feeds, Span<Tensor* const> results);

 private:
  // A target has the control slot.
  using Slot = std::pair<const Node*, int>;

  static std::vector<Slot> SlotsOf(Span<const Endpoint> endpoints);
  void FindEnclosedNodes(Span<const Node* const> nodes);
  // The slots of `nodes` that calls after the present one will read or wait for.
  std::vector<Slot> Frontier(Span<const Node* const> nodes, const std::set<Slot>& still_wanted,
                             const std::set<Slot>& still_unfed) const;

  GraphSession& session_;
  std::mutex* const graph_mutex_;
  std::mutex mutex_;
  std::set<Slot> unfed_;
  std::set<Slot> unfetched_;
  std::vector<const Node*> unrun_targets_;
  std::set<const Node*> unrun_;     // Of the nodes that the whole run needs.
  std::set<const Node*> enclosed_;  // In a conditional or a loop.
  std::map<Slot, Tensor> values_;   // Fed or kept. A control slot marks a node that has run.
};

}  // namespace runnel
