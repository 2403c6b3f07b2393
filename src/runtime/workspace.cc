#include "runtime/workspace.h"

#include <algorithm>
#include <thread>

namespace runnel {

Workspace::Binding& Workspace::Bind(std::shared_ptr<CachedPlan> plan) {
  const CachedPlan* key = plan.get();
  Binding& binding = bindings_.try_emplace(key, std::move(plan), environment).first->second;
  Binding** old = std::find(recent_, recent_ + kRecent - 1, &binding);
  std::rotate(recent_, old, old + 1);
  recent_[0] = &binding;
  return binding;
}

void Workspace::Run(Binding& binding, Span<const Tensor* const> feeds, FeedOwner owner, Span<Tensor* const> results,
                    RunObserver* observer) {
  const int64_t bytes = binding.plan->plan.arena_bytes;
  if (arena_.NumElements() < bytes) {
    arena_ = Tensor();
    arena_ = Tensor(DT_UINT8, {bytes});
  }
  binding.executor.Run(arena_.data(), feeds, owner, results, observer);
}

void Workspace::Sweep(uint64_t retirements) {
  if (std::exchange(retirements_, retirements) == retirements) return;
  std::ranges::fill(recent_, nullptr);
  std::erase_if(bindings_, [](const auto& entry) { return entry.first->retired.load(); });
}

void Workspace::Clear() {
  std::ranges::fill(recent_, nullptr);
  bindings_.clear();
  arena_ = Tensor();
  environment.scratch = Tensor();
}

void Workspaces::GiveBack::operator()(Workspace* workspace) const {
  workspace->environment.EndRun();
  workspace->busy_.store(false, std::memory_order_release);
}

Workspaces::~Workspaces() {
  for (Workspace* next = first_; next != nullptr;) delete std::exchange(next, next->next_);
}

Workspaces::Loan Workspaces::Borrow() {
  for (Workspace* workspace = first_; workspace != nullptr; workspace = workspace->next_) {
    if (!workspace->busy_.load(std::memory_order_relaxed) && !workspace->busy_.exchange(true)) return Loan(workspace);
  }
  auto* fresh = new Workspace(host_);
  fresh->next_ = first_;
  while (!first_.compare_exchange_weak(fresh->next_, fresh)) {
  }
  return Loan(fresh);
}

void Workspaces::SweepIdle(uint64_t retirements) {
  for (Workspace* workspace = first_; workspace != nullptr; workspace = workspace->next_) {
    if (!workspace->busy_.exchange(true)) Loan(workspace)->Sweep(retirements);
  }
}

void Workspaces::ClearAll() {
  for (Workspace* workspace = first_; workspace != nullptr; workspace = workspace->next_) {
    while (workspace->busy_.exchange(true)) std::this_thread::sleep_for(std::chrono::microseconds(200));
    Loan(workspace)->Clear();
  }
}

}  // namespace runnel
