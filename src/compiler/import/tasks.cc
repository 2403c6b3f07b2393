#include "compiler/import/tasks.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "compiler/cleanup.h"

namespace runnel::ir {
namespace {

int Number(Task task) { return static_cast<int>(task); }
bool MayWait(const Op& op) { return op.has(kBlocks) || op.has(kWaitsForRoom); }

}  // namespace

// The edges by task, in one array.
class Tasks::Neighbours {
 public:
  enum Direction : uint8_t { kNeeded, kFollowing };

  Neighbours(const Tasks& tasks, Direction direction) : starts_(tasks.count_ + 1) {
    const auto for_each_edge = [&](auto visit) {
      for (const Edge& edge : tasks.edges_) {
        if (direction == kNeeded) visit(Number(edge.task), Number(edge.other));
        if (direction == kFollowing && edge.orders) visit(Number(edge.other), Number(edge.task));
      }
    };
    for_each_edge([&](int from, int /*to*/) { ++starts_[from]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    ends_.resize(starts_.back());
    for_each_edge([&](int from, int to) { ends_[--starts_[from]] = to; });
  }

  // Goes on from `start` through each task for which `enter` holds.
  void Walk(Task start, FunctionRef<bool(int)> enter) const {
    for (std::vector<int> pending = {Number(start)}; !pending.empty();) {
      const int task = pending.back();
      pending.pop_back();
      for (int i = starts_[task]; i < starts_[task + 1]; ++i) {
        if (enter(ends_[i])) pending.push_back(ends_[i]);
      }
    }
  }

 private:
  std::vector<int> starts_;
  std::vector<int> ends_;
};

Task Tasks::Add(size_t count) { return static_cast<Task>(std::exchange(count_, count_ + static_cast<int>(count))); }

void Tasks::Prune(Program& program, Task root) {
  needed_.assign(count_, false);
  needed_[Number(root)] = true;
  Neighbours(*this, Neighbours::kNeeded).Walk(root, [&](int task) {
    if (needed_[task]) return false;
    needed_[task] = true;
    return true;
  });
  std::unordered_set<const Op*> unwanted;
  for (const auto& [op, task] : ops_) {
    if (!IsNeeded(task)) unwanted.insert(op);
  }
  if (!unwanted.empty()) RemoveUnused(program, [&](const Op& op) { return !unwanted.contains(&op); });
  std::erase_if(ops_, [](const auto& entry) { return entry.first->region == nullptr; });
}

void Tasks::AllowOvertaking() {
  if (std::ranges::none_of(ops_, [](const auto& entry) { return MayWait(*entry.first); })) return;
  std::vector<bool> waits(count_);
  for (const auto& [op, task] : ops_) waits[Number(task)] = waits[Number(task)] || MayWait(*op);

  // An obstacle goes by its place in `ops_`. What lies behind another op that may wait is left to that one.
  const Neighbours following(*this, Neighbours::kFollowing);
  std::vector<std::vector<int>> awaited(count_);
  const auto is_obstacle = [](const Op& op) { return MayWait(op) || op.kind == Op::Kind::kLoop; };
  for (int at = 0; at < std::ssize(ops_); ++at) {
    if (!is_obstacle(*ops_[at].first)) continue;
    following.Walk(ops_[at].second, [&](int task) {
      if (!awaited[task].empty() && awaited[task].back() == at) return false;
      awaited[task].push_back(at);
      return !waits[task];
    });
  }

  // Where the ops that wait and wake form one chain, the order of the program is the only one.
  bool is_chain = true;
  for (int at = 0, latest = -1; at < std::ssize(ops_); ++at) {
    const auto& [op, task] = ops_[at];
    if (latest >= 0 && (MayWait(*op) || op->has(kWakes)))
      is_chain = is_chain && std::ranges::binary_search(awaited[Number(task)], latest);
    if (MayWait(*op)) latest = at;
  }
  for (int at = 0; !is_chain && at < std::ssize(ops_); ++at) {
    const auto& [op, task] = ops_[at];
    if (is_obstacle(*op)) op->obstacle = at;
    if (op->has(kStateful)) op->awaits = awaited[Number(task)];
  }
}

}  // namespace runnel::ir
