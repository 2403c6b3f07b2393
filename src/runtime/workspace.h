#pragma once

// What a run has to itself. A session keeps as many as it has ever had runs at once.

#include <atomic>
#include <chrono>
#include <memory>
#include <unordered_map>

#include "runtime/executor.h"
#include "runtime/plan_cache.h"

namespace runnel {

struct Request;

class Workspace {
 public:
  struct Binding {
    Binding(std::shared_ptr<CachedPlan> of, KernelEnvironment& environment)
        : plan(std::move(of)), executor(plan->plan, environment) {}

    // As the plan says, but quick for the shapes that came last.
    bool Serves(Span<const Tensor* const> feeds);

    const std::shared_ptr<CachedPlan> plan;
    Executor executor;
    std::shared_ptr<const Request> request;  // Null for a function.
    std::vector<TensorShape> served_shapes;
  };
  static constexpr size_t kRecent = 4;

  explicit Workspace(KernelHost& host) : environment(host) {}

  Binding& Bind(std::shared_ptr<CachedPlan> plan);
  // The last few that were bound, for a caller to find without a lock. Some may be null.
  Span<Binding* const> recent() const { return {recent_, kRecent}; }
  // Lets go of retired plans, if the session's count of them has changed. Returns whether it has.
  bool Sweep(uint64_t retirements);
  // To be called after each run. Once a second or so it gives back the memory that its runs have stopped using, and
  // returns true.
  bool Tidy();
  void Clear();

  KernelEnvironment environment;

 private:
  friend class Workspaces;

  std::unordered_map<const CachedPlan*, Binding> bindings_;
  Binding* recent_[kRecent] = {};
  uint64_t runs_ = 0;
  std::chrono::steady_clock::time_point tidied_at_ = std::chrono::steady_clock::now();
  uint64_t runs_when_seen_ = 0;  // By Workspaces::ClearUnused.
  uint64_t retirements_ = 0;
  std::atomic<bool> busy_{true};
  Workspace* next_ = nullptr;
};

// Lends workspaces without a lock. Safe from many threads.
class Workspaces {
 public:
  struct GiveBack {
    void operator()(Workspace* workspace) const;
  };
  using Loan = std::unique_ptr<Workspace, GiveBack>;

  explicit Workspaces(KernelHost& host) : host_(host) {}
  ~Workspaces();

  Loan Borrow();
  // Waits for each workspace in turn, and empties it.
  void ClearAll();
  // Empties those that have had no run since the last call.
  void ClearUnused();
  // Sweeps those that are not in use.
  void SweepIdle(uint64_t retirements);

 private:
  KernelHost& host_;
  std::atomic<Workspace*> first_{nullptr};
};

}  // namespace runnel
