#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/graph_session.h"

namespace runnel {

// One run made in several calls. Each call also keeps what later ones will need of its nodes, dead tensors included,
// and those are fed it, so that no node runs twice. The inside of a v1 loop cannot be kept, so a loop gives all its
// results at once. Calls take turns.
class PartialRun {
 public:
  // `whole` names all the feeds, fetches and targets. The mutex is the session's.
  PartialRun(GraphSession& session, std::mutex* graph_mutex, const RunSpec& whole);

  // Returns whether nothing is left to feed or fetch. A call that is refused changes nothing.
  bool Continue(const RunSpec& spec, Span<const Tensor* const> feeds, Span<Tensor* const> results);

 private:
  // That a node has run is its control slot.
  using Slot = std::pair<const Node*, int>;
  struct Progress {
    std::set<Slot> unfed;
    std::set<Slot> unfetched;
    std::vector<const Node*> unrun_targets;
    std::map<Slot, std::optional<Tensor>> values;  // Fed or kept; empty if dead.
  };

  static std::vector<Slot> SlotsOf(Span<const Endpoint> endpoints);
  void FindLoops(Span<const Node* const> nodes);
  // The nodes that have yet to run for `wanted`.
  std::vector<const Node*> NodesFor(const std::vector<Slot>& wanted, const Progress& progress) const;
  // The same, with the other results of the loops among them.
  std::vector<const Node*> NodesWithWholeLoops(std::vector<Slot> wanted, const Progress& progress) const;
  // The slots of `nodes` that calls after the present one will read or wait for.
  std::set<Slot> Frontier(Span<const Node* const> nodes, const Progress& progress) const;

  GraphSession& session_;
  std::mutex* const graph_mutex_;
  std::mutex mutex_;
  Progress progress_;
  std::set<const Node*> unrun_;  // Of the nodes that the whole run needs.
  // Outermost v1 loops go by the name of their frame.
  std::map<const Node*, std::string> loop_around_;
  std::map<std::string, std::vector<const Node*>> exits_;
};

}  // namespace runnel
