#include "runtime/plan_cache.h"

#include <algorithm>
#include <set>

namespace runnel {
namespace {

constexpr size_t kMostPlans = 64;
// Plans that run this often between two changes of a variable have paid for being compiled.
constexpr int kRunsThatPay = 16;
constexpr int kMostFailures = 3;

}  // namespace

FeedPattern::FeedPattern(const Shape& declared, const TensorShape& fed)
    : declared_(declared),
      shape_(declared.rank() == fed.rank() && declared.IsCompatibleWith(fed) ? declared : Shape::OfRank(fed.rank())) {}

bool FeedPattern::Matches(const TensorShape& fed) const {
  return shape_.unknown_rank() || FeedPattern(declared_, fed).shape_ == shape_;
}

CachedPlan::CachedPlan(ir::Compiled compiled, std::vector<FeedPattern> of_feeds)
    : plan(std::move(compiled.program), compiled.likely_sizes),
      assumptions(std::move(compiled.assumptions)),
      patterns(std::move(of_feeds)),
      conditions(std::move(compiled.conditions)) {}

bool CachedPlan::Serves(Span<const Tensor* const> feeds) const {
  const auto matches = [](const FeedPattern& pattern, const Tensor* feed) { return pattern.Matches(feed->shape()); };
  return std::ranges::equal(patterns, feeds, matches) && conditions.HoldFor(feeds);
}

bool CachedPlan::IsCurrent() const {
  return !retired.load(std::memory_order_relaxed) && std::ranges::all_of(assumptions, &ir::Assumption::Holds);
}

bool CachedPlan::Admit() {
  if (!IsCurrent()) return false;
  if (const int count = runs.load(std::memory_order_relaxed); count < kRunsThatPay)
    runs.store(count + 1, std::memory_order_relaxed);
  return true;
}

PlanCache::PlanCache(std::unique_ptr<ir::Program> program, std::vector<Shape> declared, bool optimize,
                     std::atomic<uint64_t>& retirements)
    : program_(std::move(program)), declared_(std::move(declared)), optimize_(optimize), retirements_(retirements) {
  declared_.resize(arguments().size());
}

PlanCache::~PlanCache() {
  for (const std::shared_ptr<CachedPlan>& plan : plans_) Retire(*plan);
}

void PlanCache::Retire(CachedPlan& plan) {
  plan.retired = true;
  ++retirements_;
}

std::shared_ptr<CachedPlan> PlanCache::FindCompiled(Span<const Tensor* const> feeds) {
  const std::lock_guard lock(plans_mutex_);
  const auto found =
      std::ranges::find_if(plans_, [&](const auto& plan) { return plan->Serves(feeds) && plan->Admit(); });
  if (found == plans_.end()) return nullptr;
  std::rotate(plans_.begin(), found, found + 1);
  return plans_.front();
}

std::shared_ptr<CachedPlan> PlanCache::Find(Span<const Tensor* const> feeds, KernelEnvironment& environment) {
  if (std::shared_ptr<CachedPlan> plan = FindCompiled(feeds)) return plan;
  const std::lock_guard compiling(compile_mutex_);
  if (std::shared_ptr<CachedPlan> plan = FindCompiled(feeds)) return plan;

  std::vector<FeedPattern> patterns(feeds.size());
  std::vector<Shape> shapes;
  for (size_t i = 0; i < feeds.size() && optimize_; ++i) {
    patterns[i] = {declared_[i], feeds[i]->shape()};
    shapes.push_back(patterns[i].shape());
  }
  // They go last, so that the new plan finds the constants that it shares with them.
  Plans old = RetireStale();
  auto fresh = std::make_shared<CachedPlan>(
      ir::Compile(*program_, {shapes, feeds, optimize_, volatility_}, environment), std::move(patterns));
  environment.slots.Expect(fresh->plan.likely_slot_bytes);
  const std::lock_guard lock(plans_mutex_);
  if (plans_.size() == kMostPlans) {
    Retire(*old.emplace_back(plans_.back()));
    plans_.pop_back();
  }
  return *plans_.insert(plans_.begin(), fresh);
}

PlanCache::Plans PlanCache::RetireStale() {
  Plans stale;
  {
    const std::lock_guard lock(plans_mutex_);
    const auto gone = std::ranges::stable_partition(plans_, &CachedPlan::IsCurrent);
    stale.assign(gone.begin(), gone.end());
    plans_.erase(gone.begin(), gone.end());
  }
  int runs = 0;
  std::set<std::pair<const Resource*, bool>> failed;
  for (const std::shared_ptr<CachedPlan>& plan : stale) {
    Retire(*plan);
    runs += plan->runs;
    for (const ir::Assumption& assumption : plan->assumptions) {
      if (!assumption.Holds()) failed.emplace(assumption.variable.get(), assumption.shape_only);
    }
  }
  for (const auto& kind : failed) {
    int& failures = failures_[kind];
    failures = runs >= kRunsThatPay ? 0 : failures + 1;
    if (failures >= kMostFailures) (kind.second ? volatility_.shapes : volatility_.values).insert(kind.first);
  }
  return stale;
}

}  // namespace runnel
