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

bool Workspace::Binding::Serves(Span<const Tensor* const> feeds) {
  const auto is_same = [](const TensorShape& shape, const Tensor* feed) { return shape.IsSameSize(feed->shape()); };
  if (std::ranges::equal(served_shapes, feeds, is_same)) return true;
  if (!plan->Serves(feeds)) return false;
  served_shapes.clear();
  for (const Tensor* feed : feeds) served_shapes.push_back(feed->shape());
  return true;
}

bool Workspace::Tidy() {
  // Enough runs to show the sizes that traffic brings, and to make reading the clock cost nothing.
  constexpr uint64_t kRunsInPeriod = 32;
  if (++runs_ % kRunsInPeriod != 0) return false;
  const auto now = std::chrono::steady_clock::now();
  if (now - tidied_at_ < std::chrono::seconds(1)) return false;
  tidied_at_ = now;
  environment.slots.Tidy();
  environment.scratch.Tidy();
  return true;
}

bool Workspace::Sweep(uint64_t retirements) {
  if (std::exchange(retirements_, retirements) == retirements) return false;
  std::ranges::fill(recent_, nullptr);
  std::erase_if(bindings_, [](const auto& entry) { return entry.first->retired.load(); });
  return true;
}

void Workspace::Clear() {
  std::ranges::fill(recent_, nullptr);
  bindings_.clear();
  environment.slots.Release();
  environment.scratch.Release();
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

void Workspaces::ClearUnused() {
  for (Workspace* workspace = first_; workspace != nullptr; workspace = workspace->next_) {
    if (workspace->busy_.exchange(true)) continue;
    const Loan loan(workspace);
    if (std::exchange(workspace->runs_when_seen_, workspace->runs_) == workspace->runs_) workspace->Clear();
  }
}

void Workspaces::ClearAll() {
  for (Workspace* workspace = first_; workspace != nullptr; workspace = workspace->next_) {
    while (workspace->busy_.exchange(true)) std::this_thread::sleep_for(std::chrono::microseconds(200));
    Loan(workspace)->Clear();
  }
}

}  // namespace runnel
