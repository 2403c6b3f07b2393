#pragma once

// The plans of one set of feeds, fetches and targets, or of one function.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "compiler/bind/plan.h"
#include "compiler/pipeline.h"

namespace runnel {

// What a plan takes for granted of one feed: the shape that it was declared with or, if it has another, only its rank.
class FeedPattern {
 public:
  // Takes nothing for granted.
  FeedPattern() = default;
  FeedPattern(const Shape& declared, const TensorShape& fed);

  // Whether that feed would give the same pattern.
  bool Matches(const TensorShape& fed) const;
  const Shape& shape() const { return shape_; }

 private:
  Shape declared_;
  Shape shape_;
};

struct CachedPlan {
  // `unassumed` is what the compiler was told not to assume, since it had kept failing.
  CachedPlan(ir::Compiled compiled, std::vector<FeedPattern> of_feeds, std::vector<ir::Assumption> unassumed);

  // Whether these feeds would have been compiled to this plan.
  bool Serves(Span<const Tensor* const> feeds) const;
  // Whether it is in its cache, and the variables are as it assumes.
  bool IsCurrent() const;
  // The same, and counts a run if so. False too once a variable that it takes as volatile has come to rest.
  bool Admit();
  // Those variables.
  std::vector<ir::Assumption> Rested();

  const ir::Plan plan;
  const std::vector<ir::Assumption> assumptions;
  const std::vector<FeedPattern> patterns;
  const ir::SizeConditions conditions;
  std::atomic<bool> retired{false};  // Out of its cache, so whoever holds it should let go.
  std::atomic<int> runs{0};          // Roughly, and only the first few.

 private:
  void Review();

  std::mutex review_mutex_;
  std::vector<ir::Assumption> unassumed_;  // With the versions of the last review.
  std::vector<ir::Assumption> rested_;
  std::atomic<bool> has_rested_{false};
  std::atomic<uint32_t> watched_runs_{0};
};

// One plan serves every size. There are several only where requests differ in rank, or in the answer to a question that
// the compiler had to ask of their sizes. Safe from many threads.
class PlanCache {
 public:
  // `declared` has a shape for each argument, or is empty. `retirements` is raised whenever a plan retires, and
  // outlives the cache.
  PlanCache(std::unique_ptr<ir::Program> program, std::vector<Shape> declared, bool optimize,
            std::atomic<uint64_t>& retirements);
  ~PlanCache();

  const std::vector<ir::Value*>& arguments() const { return program_->body().arguments; }
  size_t result_count() const { return program_->body().last->inputs.size(); }
  // An admitted plan. The feeds have the right types. A caller whose plan exists never waits for a compilation.
  std::shared_ptr<CachedPlan> Find(Span<const Tensor* const> feeds, KernelEnvironment& environment);
  // Lets go of the plans whose assumptions have failed. It waits for no compilation.
  void RetireStale();

 private:
  using Plans = std::vector<std::shared_ptr<CachedPlan>>;
  // A variable, and whether only its shape is meant.
  using Subject = std::pair<std::shared_ptr<Variable>, bool>;

  // Null if there is none.
  std::shared_ptr<CachedPlan> FindCompiled(Span<const Tensor* const> feeds);
  Plans TakeStale();
  // Counts the failures of the plans that have gone since the last compilation.
  void Learn();
  void Retire(CachedPlan& plan);

  const std::unique_ptr<const ir::Program> program_;
  std::vector<Shape> declared_;
  const bool optimize_;
  std::atomic<uint64_t>& retirements_;

  std::mutex plans_mutex_;
  Plans plans_;  // The one that was found last comes first.
  // Of the plans that have gone. Variables that are assigned one by one after the first must count as failures too.
  std::vector<ir::Assumption> lapsed_;
  int lapsed_runs_ = 0;
  std::vector<ir::Assumption> rested_;

  // Held while compiling, and for what follows. Taken before the other.
  std::mutex compile_mutex_;
  std::map<Subject, int> failures_;  // Of assumptions in a row.
};

}  // namespace runnel
