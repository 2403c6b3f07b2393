#include "compiler/import/schedule.h"

#include <algorithm>
#include <map>
#include <queue>
#include <tuple>
#include <utility>

#include "ops/op.h"

namespace runnel::ir {
namespace {

enum Urgency : int { kAtOnce, kAfterReads, kLast };

Urgency UrgencyOf(const SourceNode& node) {
  const uint32_t flags = node.record != nullptr ? node.record->flags : 0;
  if ((flags & kBlocks) != 0) return kLast;
  if ((flags & kReadOnly) != 0 || node.is_any("Switch") || node.is_any("Enter") || node.is_any("Merge") ||
      node.is("Identity"))
    return kAtOnce;
  const auto is_handle = [](DataType type) { return type == DT_RESOURCE || IsRefType(type); };
  return std::any_of(node.input_types.begin(), node.input_types.end(), is_handle) ? kAfterReads : kAtOnce;
}

class Scheduler {
 public:
  explicit Scheduler(const Source& source) : source_(source), nodes_(source.nodes), frames_(1) {}

  std::vector<Frame> Run() {
    bool has_frames = false;
    bool has_late_nodes = false;
    for (const SourceNode& node : nodes_) {
      goes_round_.push_back(node.is_any("NextIteration"));
      has_frames |= goes_round_.back() || node.is_any("Enter") || node.is_any("Exit");
      has_late_nodes |= urgency_.emplace_back(UrgencyOf(node)) != kAtOnce;
    }
    SortDepthFirst();
    if (has_frames || has_late_nodes) {
      AssignFrames();
      Order();
    } else {
      for (const int at : sorted_) frames_[0].order.push_back({false, at});
    }
    return std::move(frames_);
  }

 private:
  // The i-th node that `node` waits for within one iteration of its loop, or -1 where that input is not such a one.
  int Predecessor(const SourceNode& node, size_t i) const {
    const int from = i < node.inputs.size() ? node.inputs[i].node : node.controls[i - node.inputs.size()];
    return from >= 0 && goes_round_[from] ? -1 : from;
  }
  static size_t Fanin(const SourceNode& node) { return node.inputs.size() + node.controls.size(); }

  void SortDepthFirst() {
    enum State : uint8_t { kNew, kOpen, kDone };
    std::vector<State> states(nodes_.size(), kNew);
    std::vector<std::pair<int, size_t>> path;
    // The source lists results and targets first, so this starts from them.
    for (int root = 0; root < std::ssize(nodes_); ++root) {
      if (states[root] == kNew) path.emplace_back(root, 0);
      while (!path.empty()) {
        auto& [at, next] = path.back();
        states[at] = kOpen;
        if (next == Fanin(nodes_[at])) {
          states[at] = kDone;
          sorted_.push_back(at);
          path.pop_back();
        } else if (const int from = Predecessor(nodes_[at], next++); from >= 0 && states[from] != kDone) {
          Require(states[from] == kNew, "the graph has a cycle through the node '{}'", nodes_[from].name);
          path.emplace_back(from, 0);
        }
      }
    }
  }

  void AssignFrames() {
    frame_of_.assign(nodes_.size(), 0);
    output_frame_.assign(nodes_.size(), 0);
    std::map<std::pair<int, std::string_view>, int> children;
    for (const int at : sorted_) {
      const SourceNode& node = nodes_[at];
      for (size_t i = 0; i < Fanin(node); ++i) {
        if (const int from = Predecessor(node, i); from >= 0) frame_of_[at] = output_frame_[from];
      }
      const int own_frame = output_frame_[at] = frame_of_[at];
      if (node.is_any("Enter")) {
        const std::string& name = node.attrs.String("frame_name");
        const auto [child, fresh] = children.try_emplace({own_frame, name}, static_cast<int>(frames_.size()));
        if (fresh) frames_.push_back({.name = name, .parent = own_frame});
        output_frame_[at] = child->second;
        frames_[child->second].enters.push_back(at);
      } else if (node.is_any("Exit") || node.is_any("NextIteration")) {
        Require(own_frame != 0, "the node '{}' ({}) is not inside a loop", node.name, node.op);
        (node.is_any("Exit") ? frames_[own_frame].exits : frames_[own_frame].next_iterations).push_back(at);
        if (node.is_any("Exit")) output_frame_[at] = frames_[own_frame].parent;
      }
    }
    for (int at = 0; at < std::ssize(nodes_); ++at) {
      for (const SourceOutput& input : nodes_[at].inputs) RequireFrame(input.node, frame_of_[at], nodes_[at].name);
      for (const int control : nodes_[at].controls) RequireFrame(control, frame_of_[at], nodes_[at].name);
    }
    for (const SourceOutput& result : source_.results) {
      Require(result.node < 0 || output_frame_[result.node] == 0,
              "'{}' is inside a loop, so it cannot be fetched; fetch an Exit node",
              result.node < 0 ? std::string_view() : nodes_[result.node].name);
    }
  }

  void RequireFrame(int from, int frame, std::string_view user) const {
    const int actual = from >= 0 ? output_frame_[from] : 0;
    Require(actual == frame, "the node '{}' has inputs from different frames, '{}' and '{}'", user, frames_[frame].name,
            frames_[actual].name);
  }

  // Kahn's algorithm on nodes and frames at once: no edge joins items of different frames.
  void Order() {
    const int node_count = static_cast<int>(nodes_.size());
    const int count = node_count + static_cast<int>(frames_.size());
    // Lists linked through one array, since a vector for each node would cost more than the rest of this.
    struct Follower {
      int item;
      int next;
    };
    std::vector<Follower> followers;
    std::vector<int> first_follower(count, -1);
    std::vector<int> waits(count);
    std::vector<int> rank(count);
    urgency_.resize(count, kAfterReads);
    const auto link = [&](int from, int to) {
      followers.push_back({to, std::exchange(first_follower[from], followers.size())});
      ++waits[to];
    };
    for (int position = 0; position < node_count; ++position) {
      const int at = sorted_[position];
      rank[at] = position;
      for (int frame = frame_of_[at]; urgency_[at] == kLast && frame > 0; frame = frames_[frame].parent)
        urgency_[node_count + frame] = kLast;
      if (nodes_[at].is_any("Enter")) {
        link(at, node_count + output_frame_[at]);
        rank[node_count + output_frame_[at]] = position;
      }
      for (size_t i = 0; i < Fanin(nodes_[at]); ++i) {
        const int from = Predecessor(nodes_[at], i);
        if (from >= 0 && !nodes_[from].is_any("Enter"))
          link(nodes_[from].is_any("Exit") ? node_count + frame_of_[from] : from, at);
      }
    }

    using Ready = std::tuple<Urgency, int, int>;
    std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready;
    for (int item = 0; item < count; ++item) {
      if (waits[item] == 0 && item != node_count) ready.emplace(urgency_[item], rank[item], item);
    }
    while (!ready.empty()) {
      const int item = std::get<2>(ready.top());
      ready.pop();
      const bool is_frame = item >= node_count;
      const int index = is_frame ? item - node_count : item;
      frames_[is_frame ? frames_[index].parent : frame_of_[index]].order.push_back({is_frame, index});
      for (int at = first_follower[item]; at >= 0; at = followers[at].next) {
        const int follower = followers[at].item;
        if (--waits[follower] == 0) ready.emplace(urgency_[follower], rank[follower], follower);
      }
    }
    for (int frame = 1; frame < std::ssize(frames_); ++frame) {
      Require(waits[node_count + frame] == 0, "the loop '{}' needs one of its own results before it can start",
              frames_[frame].name);
    }
  }

  const Source& source_;
  const std::vector<SourceNode>& nodes_;
  std::vector<Frame> frames_;
  std::vector<bool> goes_round_;  // By node: whether it is a NextIteration.
  std::vector<Urgency> urgency_;  // By node, and then by frame.
  std::vector<int> sorted_;
  std::vector<int> frame_of_;
  std::vector<int> output_frame_;
};

}  // namespace

std::vector<Frame> Schedule(const Source& source) { return Scheduler(source).Run(); }

}  // namespace runnel::ir
