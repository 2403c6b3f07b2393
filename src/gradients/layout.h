#pragma once

// What the Switch, Merge, Enter and Exit nodes of a graph make of it: loops, and the conditions under which nodes run.

#include <compare>
#include <deque>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "runnel/graph.h"

namespace runnel::gradients {

// A tensor that chooses among ways: a bool (false is way 0), or an index.
struct Selector {
  OutputTensor tensor;
  int ways;
};

struct Choice {
  auto operator<=>(const Choice&) const = default;
  int selector;
  int way;
};

// The choices under which a tensor is computed, within one iteration of its loop. They are sorted, and each selector is
// computed under those before it. Equal conditions of one layout are the same object.
using Condition = const std::vector<Choice>*;

// The nodes of one loop, or those outside all loops.
struct Frame {
  // A node, or a loop within this one.
  struct Member {
    Node* node;
    Frame* loop;
  };

  Frame* parent = nullptr;
  std::vector<Member> steps;  // Each after those whose results it takes.
  std::vector<Node*> enters;
  std::vector<Node*> exits;
  Condition condition = nullptr;  // Of the whole loop, in its parent.
  // What the loop's own Switch nodes test, and the output of theirs that goes on to another iteration.
  OutputTensor predicate;
  int stay = 1;
};

class FlowLayout {
 public:
  // Covers `roots` and all that they depend on.
  FlowLayout(const Graph& graph, Span<Node* const> roots);

  bool Covers(const Node& node) const { return node.id() < places_.size() && places_[node.id()].frame != nullptr; }
  Frame& top() { return frames_.front(); }
  // Where the node's outputs are.
  Frame& FrameOf(const Node& node) const { return *places_[node.id()].frame; }
  Condition ConditionOf(const Node& node) const { return places_[node.id()].condition; }
  Condition ConditionOf(OutputTensor tensor);
  const Selector& selector(int id) const { return selectors_[id]; }
  // Whether this is one of the Switch nodes that end a loop, which are no part of any condition.
  bool EndsLoop(const Node& node) const;

  Condition Always() { return Intern({}); }
  Condition Intern(std::vector<Choice> choices);
  Condition Both(Condition a, Condition b);

 private:
  struct Place {
    Frame* frame = nullptr;
    Condition condition = nullptr;
    int selector = -1;
  };

  void AssignFrames(Span<Node* const> nodes);
  void FindPredicates();
  void AssignSteps(Span<Node* const> nodes);
  void AssignCondition(Node& node);
  Condition ConditionOf(const Edge& edge);

  const Graph& graph_;
  std::vector<Place> places_;  // By node id.
  std::deque<Frame> frames_;
  std::vector<Selector> selectors_;
  std::map<std::pair<int, int>, int> selector_ids_;
  std::set<std::vector<Choice>> conditions_;
};

// The tensor that a chain of Identity nodes hands on. It stops short of a reference, whose value may change.
OutputTensor SkipIdentities(OutputTensor tensor);
bool IsSwitchLike(const Node& node);
// For a Merge that starts each iteration of a loop, its NextIteration node. Otherwise null.
Node* BackEdgeOf(const Node& node);
// Flags, by node id, `roots` and the nodes that they take tensors from or, if `waits_count`, wait for.
std::vector<bool> Ancestors(const Graph& graph, Span<Node* const> roots, bool waits_count);

}  // namespace runnel::gradients
