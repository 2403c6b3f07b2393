#include "runtime/plan_cache.h"

#include <algorithm>
#include <set>

namespace runnel {
namespace {

constexpr size_t kMostPlans = 64;
// Plans that run this often between two changes of a variable have paid for being compiled.
constexpr int kRunsThatPay = 16;
constexpr int kMostFailures = 3;
// A volatile variable that stays as it is for this many runs is worth another compilation.
constexpr uint32_t kRunsAtRest = 256;

ir::Assumption AsItIs(std::shared_ptr<Variable> variable, bool shape_only) {
  const uint64_t version = shape_only ? variable->shape_version() : variable->version();
  return {std::move(variable), version, shape_only};
}

}  // namespace

FeedPattern::FeedPattern(const Shape& declared, const TensorShape& fed)
    : declared_(declared),
      shape_(declared.rank() == fed.rank() && declared.IsCompatibleWith(fed) ? declared : Shape::OfRank(fed.rank())) {}

bool FeedPattern::Matches(const TensorShape& fed) const {
  return shape_.unknown_rank() || FeedPattern(declared_, fed).shape_ == shape_;
}

CachedPlan::CachedPlan(ir::Compiled compiled, std::vector<FeedPattern> of_feeds, std::vector<ir::Assumption> unassumed)
    : plan(std::move(compiled.program), compiled.likely_sizes),
      assumptions(std::move(compiled.assumptions)),
      patterns(std::move(of_feeds)),
      conditions(std::move(compiled.conditions)),
      unassumed_(std::move(unassumed)) {}

bool CachedPlan::Serves(Span<const Tensor* const> feeds) const {
  const auto matches = [](const FeedPattern& pattern, const Tensor* feed) { return pattern.Matches(feed->shape()); };
  return std::ranges::equal(patterns, feeds, matches) && conditions.HoldFor(feeds);
}

bool CachedPlan::IsCurrent() const {
  return !retired.load(std::memory_order_relaxed) && !has_rested_.load(std::memory_order_relaxed) &&
         std::ranges::all_of(assumptions, &ir::Assumption::Holds);
}

bool CachedPlan::Admit() {
  if (!IsCurrent()) return false;
  if (const int count = runs.load(std::memory_order_relaxed); count < kRunsThatPay)
    runs.store(count + 1, std::memory_order_relaxed);
  if (!unassumed_.empty() && ++watched_runs_ % kRunsAtRest == 0) Review();
  return true;
}

void CachedPlan::Review() {
  const std::lock_guard lock(review_mutex_);
  for (ir::Assumption& assumption : unassumed_) {
    if (assumption.Holds()) rested_.push_back(assumption);
    assumption = AsItIs(assumption.variable, assumption.shape_only);
  }
  has_rested_ = !rested_.empty();
}

std::vector<ir::Assumption> CachedPlan::Rested() {
  const std::lock_guard lock(review_mutex_);
  return rested_;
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
  Plans old = TakeStale();
  Learn();
  ir::Volatility volatility;
  std::vector<ir::Assumption> unassumed;
  for (const auto& [subject, failures] : failures_) {
    if (failures < kMostFailures) continue;
    (subject.second ? volatility.shapes : volatility.values).insert(subject.first.get());
    unassumed.push_back(AsItIs(subject.first, subject.second));
  }
  auto fresh = std::make_shared<CachedPlan>(ir::Compile(*program_, {shapes, feeds, optimize_, volatility}, environment),
                                            std::move(patterns), std::move(unassumed));
  environment.slots.Expect(fresh->plan.likely_slot_bytes);
  const std::lock_guard lock(plans_mutex_);
  if (plans_.size() == kMostPlans) {
    Retire(*old.emplace_back(plans_.back()));
    plans_.pop_back();
  }
  return *plans_.insert(plans_.begin(), fresh);
}

void PlanCache::RetireStale() { TakeStale(); }

PlanCache::Plans PlanCache::TakeStale() {
  const std::lock_guard lock(plans_mutex_);
  const auto gone = std::ranges::stable_partition(plans_, &CachedPlan::IsCurrent);
  Plans stale(gone.begin(), gone.end());
  plans_.erase(gone.begin(), gone.end());
  for (const std::shared_ptr<CachedPlan>& plan : stale) {
    Retire(*plan);
    lapsed_runs_ += plan->runs;
    std::ranges::copy(plan->assumptions, std::back_inserter(lapsed_));
    std::ranges::copy(plan->Rested(), std::back_inserter(rested_));
  }
  return stale;
}

void PlanCache::Learn() {
  std::unique_lock lock(plans_mutex_);
  const std::vector<ir::Assumption> lapsed = std::exchange(lapsed_, {});
  const std::vector<ir::Assumption> rested = std::exchange(rested_, {});
  const bool has_paid = std::exchange(lapsed_runs_, 0) >= kRunsThatPay;
  lock.unlock();
  std::set<Subject> failed;
  for (const ir::Assumption& assumption : lapsed) {
    if (!assumption.Holds()) failed.emplace(assumption.variable, assumption.shape_only);
  }
  for (const Subject& subject : failed) failures_[subject] = has_paid ? 0 : failures_[subject] + 1;
  for (const ir::Assumption& assumption : rested) failures_.erase({assumption.variable, assumption.shape_only});
}

}  // namespace runnel
