#include "runtime/plan_cache.h"

#include <algorithm>

#include "compiler/flops.h"
#include "compiler/pipeline.h"

namespace runnel {
namespace {

constexpr size_t kMostExactPlans = 128;
// A plan that runs this often between two changes of a variable has paid for being compiled.
constexpr int kRunsThatPay = 16;
constexpr int kMostFailures = 3;
// Compiling takes about as long for each value of a program as this much arithmetic does.
constexpr double kFlopsPerCompiledValue = 3e5;

}  // namespace

bool CachedPlan::Admit() {
  if (retired.load(std::memory_order_relaxed) || !std::ranges::all_of(assumptions, &ir::Assumption::Holds))
    return false;
  if (const int count = runs.load(std::memory_order_relaxed); count < kRunsThatPay)
    runs.store(count + 1, std::memory_order_relaxed);
  return true;
}

PlanCache::PlanCache(std::unique_ptr<ir::Program> program, bool optimize, std::atomic<uint64_t>& retirements)
    : program_(std::move(program)), optimize_(optimize), retirements_(retirements) {}

PlanCache::~PlanCache() {
  for (auto& [shapes, exact] : exact_) Retire(exact.plan);
  Retire(general_);
}

void PlanCache::Retire(std::shared_ptr<CachedPlan>& plan) {
  if (plan == nullptr) return;
  plan->retired = true;
  plan = nullptr;
  ++retirements_;
}

std::shared_ptr<CachedPlan> PlanCache::Find(Span<const Tensor* const> feeds, KernelEnvironment& environment) {
  std::vector<Shape> shapes;
  std::vector<int64_t> key;
  for (const Tensor* feed : feeds) {
    shapes.push_back(optimize_ ? Shape(feed->shape()) : Shape());
    key.push_back(shapes.back().rank());
    key.insert(key.end(), shapes.back().dim_sizes().begin(), shapes.back().dim_sizes().end());
  }

  const std::lock_guard lock(mutex_);
  if (!exact_.contains(key)) {
    if (exact_.empty()) common_shapes_ = shapes;
    for (size_t i = 0; i < shapes.size(); ++i) common_shapes_[i] = CommonShape(common_shapes_[i], shapes[i]);
    if (exact_.size() == kMostExactPlans) {
      if (!runs_are_costly_) return Refresh(general_, common_shapes_, environment);
      const auto oldest = std::ranges::min_element(exact_, {}, [](const auto& entry) { return entry.second.last_use; });
      Retire(oldest->second.plan);
      exact_.erase(oldest);
    }
  }
  Exact& exact = exact_[key];
  exact.last_use = ++clock_;
  return Refresh(exact.plan, shapes, environment);
}

std::shared_ptr<CachedPlan> PlanCache::Refresh(std::shared_ptr<CachedPlan>& plan, const std::vector<Shape>& shapes,
                                               KernelEnvironment& environment) {
  if (plan != nullptr && plan->feed_shapes == shapes) {
    if (plan->Admit()) return plan;
    LearnFromFailure(*plan);
  }
  // The old plan goes last, so that the new one finds the constants that they share.
  ir::Specialized specialized = ir::Specialize(*program_, shapes, optimize_, volatility_, environment);
  auto fresh = std::make_shared<CachedPlan>(std::move(specialized.program), std::move(specialized.assumptions), shapes);
  Retire(plan);
  double flops = 0;
  for (const ir::Step& step : fresh->plan.steps) flops += ir::FlopsOf(*step.op);
  runs_are_costly_ =
      runs_are_costly_ || (general_ == nullptr && flops > kFlopsPerCompiledValue * program_->value_count());
  return plan = fresh;
}

void PlanCache::LearnFromFailure(const CachedPlan& plan) {
  if (plan.runs >= kRunsThatPay) return;
  for (const ir::Assumption& assumption : plan.assumptions) {
    const Resource* variable = assumption.variable.get();
    if (!assumption.Holds() && ++failures_[{variable, assumption.shape_only}] >= kMostFailures) {
      (assumption.shape_only ? volatility_.shapes : volatility_.values).insert(variable);
    }
  }
}

}  // namespace runnel
