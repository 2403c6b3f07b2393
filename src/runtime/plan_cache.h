#pragma once

// The plans of one set of feeds, fetches and targets, or of one function.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "compiler/plan.h"
#include "compiler/speculation.h"

namespace runnel {

struct CachedPlan {
  CachedPlan(std::unique_ptr<ir::Program> program, std::vector<ir::Assumption> assumed, std::vector<Shape> shapes)
      : plan(std::move(program)), assumptions(std::move(assumed)), feed_shapes(std::move(shapes)) {}

  // Whether it may run now. Counts the run if so.
  bool Admit();

  const ir::Plan plan;
  const std::vector<ir::Assumption> assumptions;
  const std::vector<Shape> feed_shapes;
  std::atomic<bool> retired{false};  // Out of its cache, so whoever holds it should let go.
  std::atomic<int> runs{0};          // Roughly, and only the first few.
};

// Each set of feed shapes gets a plan of its own. Where runs cost little beside compiling, only the first few do, and
// the rest share one for partial shapes. Safe from many threads.
class PlanCache {
 public:
  // `retirements` is raised whenever a plan retires, and outlives the cache.
  PlanCache(std::unique_ptr<ir::Program> program, bool optimize, std::atomic<uint64_t>& retirements);
  ~PlanCache();

  const std::vector<ir::Value*>& arguments() const { return program_->body().arguments; }
  size_t result_count() const { return program_->body().last->inputs.size(); }
  // An admitted plan. The feeds have the right types.
  std::shared_ptr<CachedPlan> Find(Span<const Tensor* const> feeds, KernelEnvironment& environment);

 private:
  struct Exact {
    std::shared_ptr<CachedPlan> plan;
    uint64_t last_use = 0;
  };

  std::shared_ptr<CachedPlan> Refresh(std::shared_ptr<CachedPlan>& plan, const std::vector<Shape>& shapes,
                                      KernelEnvironment& environment);
  void LearnFromFailure(const CachedPlan& plan);
  void Retire(std::shared_ptr<CachedPlan>& plan);

  const std::unique_ptr<const ir::Program> program_;
  const bool optimize_;
  std::atomic<uint64_t>& retirements_;

  std::mutex mutex_;
  std::map<std::vector<int64_t>, Exact> exact_;  // By ranks and dimensions.
  std::shared_ptr<CachedPlan> general_;
  std::vector<Shape> common_shapes_;  // Of all the feeds seen.
  uint64_t clock_ = 0;
  bool runs_are_costly_ = false;
  ir::Volatility volatility_;
  std::map<std::pair<const Resource*, bool>, int> failures_;  // Of assumptions, by variable and kind.
};

}  // namespace runnel
