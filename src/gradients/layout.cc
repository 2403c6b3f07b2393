#include "gradients/layout.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/function_ref.h"
#include "gradients/function_graph.h"

namespace runnel::gradients {
namespace {

// Each choice adds work for every node under it.
constexpr size_t kMostChoices = 1000;

bool IsForwardEdge(const Edge& edge) {
  return edge.src()->IsOp() && !(edge.src()->IsNextIteration() && edge.dst()->IsMerge());
}

void AppendSources(const Node& node, std::vector<int>& ids) {
  for (const Edge* edge : node.in_edges()) {
    if (IsForwardEdge(*edge)) ids.push_back(edge->src()->id());
  }
}

// The ids of `nodes` and all that they need, each after what it needs. Ids are below `limit`.
std::vector<int> SortByNeeds(int limit, Span<Node* const> nodes,
                             FunctionRef<void(int, std::vector<int>&)> append_needs) {
  enum State : uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(limit, kNew);
  std::vector<int> order;
  std::vector<int> stack;  // An id is complemented while its needs are being visited.
  for (const Node* node : nodes) {
    stack.push_back(node->id());
    while (!stack.empty()) {
      const int id = stack.back();
      stack.pop_back();
      if (id < 0) {
        states[~id] = kDone;
        order.push_back(~id);
      } else if (states[id] != kDone) {
        Require(states[id] == kNew, "node '{}' depends on a cycle that is not a loop", node->name());
        states[id] = kOpen;
        stack.push_back(~id);
        append_needs(id, stack);
      }
    }
  }
  return order;
}

}  // namespace

OutputTensor SkipIdentities(OutputTensor tensor) {
  while (tensor.node->IsIdentity() || tensor.node->type_string() == "IdentityN") {
    const OutputTensor source = InputOf(*tensor.node, tensor.index);
    if (IsRefType(source.node->output_type(source.index)) && !IsRefType(tensor.node->output_type(0))) break;
    tensor = source;
  }
  return tensor;
}

bool IsSwitchLike(const Node& node) { return node.IsSwitch() || node.type_string() == "_SwitchN"; }

Node* BackEdgeOf(const Node& node) {
  if (!node.IsMerge()) return nullptr;
  for (const Edge* edge : node.in_edges()) {
    if (!edge->IsControlEdge() && edge->src()->IsNextIteration()) return edge->src();
  }
  return nullptr;
}

std::vector<bool> Ancestors(const Graph& graph, Span<Node* const> roots, bool waits_count) {
  std::vector<bool> found(graph.num_node_ids());
  std::vector<const Node*> stack(roots.begin(), roots.end());
  while (!stack.empty()) {
    const Node* node = stack.back();
    stack.pop_back();
    if (found[node->id()]) continue;
    found[node->id()] = true;
    for (const Edge* edge : node->in_edges()) {
      if (edge->src()->IsOp() && (waits_count || !edge->IsControlEdge())) stack.push_back(edge->src());
    }
  }
  return found;
}

FlowLayout::FlowLayout(const Graph& graph, Span<Node* const> roots)
    : graph_(graph), places_(graph.num_node_ids()), frames_(1) {
  const std::vector<bool> covered = Ancestors(graph, roots, true);
  std::vector<Node*> nodes;
  for (Node* node : graph.op_nodes()) {
    if (covered[node->id()]) nodes.push_back(node);
  }
  AssignFrames(nodes);
  FindPredicates();
  AssignSteps(nodes);
}

void FlowLayout::AssignFrames(Span<Node* const> nodes) {
  std::map<std::pair<const Frame*, std::string>, Frame*> loops;
  const auto sources = [&](int id, std::vector<int>& ids) { AppendSources(*graph_.FindNodeId(id), ids); };
  for (const int id : SortByNeeds(graph_.num_node_ids(), nodes, sources)) {
    Node& node = *graph_.FindNodeId(id);
    Frame* frame = nullptr;
    for (const Edge* edge : node.in_edges()) {
      if (!IsForwardEdge(*edge)) continue;
      Require(frame == nullptr || frame == &FrameOf(*edge->src()), "node '{}' has inputs from different loops",
              node.name());
      frame = &FrameOf(*edge->src());
    }
    if (frame == nullptr) frame = &top();
    if (node.IsEnter()) {
      Frame*& loop = loops[{frame, GetNodeAttrString(node.attrs(), "frame_name")}];
      if (loop == nullptr) loop = &frames_.emplace_back(Frame{.parent = frame});
      frame = loop;
      frame->enters.push_back(&node);
    } else if (node.IsExit()) {
      Require(frame->parent != nullptr, "node '{}' leaves a loop, but is not in one", node.name());
      frame->exits.push_back(&node);
      frame = frame->parent;
    }
    places_[id].frame = frame;
  }
}

void FlowLayout::FindPredicates() {
  for (Frame& frame : frames_) {
    for (const Node* exit : frame.exits) {
      const OutputTensor source = SkipIdentities(InputOf(*exit, 0));
      if (!source.node->IsSwitch()) continue;
      frame.predicate = InputOf(*source.node, 1);
      frame.stay = 1 - source.index;
      if (frame.predicate.node->IsLoopCond()) break;
    }
  }
}

bool FlowLayout::EndsLoop(const Node& node) const {
  const OutputTensor predicate = FrameOf(node).predicate;
  return node.IsSwitch() && predicate.node != nullptr && SkipIdentities(InputOf(node, 1)) == SkipIdentities(predicate);
}

// A loop is one step of its parent, after all that enters it and before all that leaves it. It goes by the id of its
// first Enter node, plus the number of node ids.
void FlowLayout::AssignSteps(Span<Node* const> nodes) {
  const int limit = graph_.num_node_ids();
  const auto needs = [&](int id, std::vector<int>& ids) {
    const Node& node = *graph_.FindNodeId(id % limit);
    if (id >= limit) {
      for (const Node* enter : FrameOf(node).enters) ids.push_back(enter->id());
      return;
    }
    AppendSources(node, ids);
    if (node.IsExit()) ids.push_back(limit + FrameOf(*InputOf(node, 0).node).enters[0]->id());
  };
  for (const int id : SortByNeeds(2 * limit, nodes, needs)) {
    Node& node = *graph_.FindNodeId(id % limit);
    Frame& frame = FrameOf(node);
    if (id >= limit) {
      frame.parent->steps.push_back({nullptr, &frame});
    } else {
      AssignCondition(node);
      frame.steps.push_back({&node, nullptr});
    }
  }
}

void FlowLayout::AssignCondition(Node& node) {
  Place& place = places_[node.id()];
  Condition condition = nullptr;
  for (const Edge* edge : node.in_edges()) {
    if (!IsForwardEdge(*edge) || (node.IsMerge() && edge->IsControlEdge())) continue;
    const Condition given = ConditionOf(*edge);
    if (condition == nullptr || !node.IsMerge()) {
      condition = condition == nullptr ? given : Both(condition, given);
      continue;
    }
    std::vector<Choice> common;
    std::set_intersection(condition->begin(), condition->end(), given->begin(), given->end(),
                          std::back_inserter(common));
    condition = Intern(std::move(common));
  }
  if (condition == nullptr || node.IsControlTrigger()) condition = Always();
  if (node.IsEnter()) {
    Condition& of_loop = place.frame->condition;
    of_loop = of_loop == nullptr ? condition : Both(of_loop, condition);
    condition = Always();
  }
  place.condition = node.IsExit() ? FrameOf(*InputOf(node, 0).node).condition : condition;
  if (!IsSwitchLike(node) || EndsLoop(node)) return;
  const OutputTensor tested = SkipIdentities(InputOf(node, 1));
  const auto [entry, is_new] =
      selector_ids_.emplace(std::pair(tested.node->id(), tested.index), static_cast<int>(selectors_.size()));
  if (is_new) selectors_.push_back({tested, node.num_outputs()});
  place.selector = entry->second;
}

Condition FlowLayout::ConditionOf(const Edge& edge) {
  return edge.IsControlEdge() ? ConditionOf(*edge.src()) : ConditionOf(OutputTensor(edge.src(), edge.src_output()));
}

Condition FlowLayout::ConditionOf(OutputTensor tensor) {
  const Place& place = places_[tensor.node->id()];
  return place.selector < 0 ? place.condition : Both(place.condition, Intern({{place.selector, tensor.index}}));
}

Condition FlowLayout::Intern(std::vector<Choice> choices) {
  if (choices.size() > kMostChoices) {
    Fail(StatusCode::kResourceExhausted, "conditionals are nested more than {} deep", kMostChoices);
  }
  return &*conditions_.insert(std::move(choices)).first;
}

Condition FlowLayout::Both(Condition a, Condition b) {
  if (a == b || b->empty()) return a;
  if (a->empty()) return b;
  std::vector<Choice> all;
  std::set_union(a->begin(), a->end(), b->begin(), b->end(), std::back_inserter(all));
  return Intern(std::move(all));
}

}  // namespace runnel::gradients
