#include "runtime/overtaking.h"

#include <algorithm>

namespace runnel {

Executor::Overtaking::Overtaking(Executor& executor)
    : executor_(executor),
      steps_(executor.plan_.steps),
      states_(steps_.size(), State::kNew),
      producers_(executor.places_.size(), -1) {
  for (int index = 0; index < std::ssize(steps_); ++index) {
    const ir::Op& op = *steps_[index].op;
    for (const ir::Value* output : op.outputs) producers_[output->id] = index;
    if (op.obstacle >= 0) obstacles_[op.obstacle] = index;
  }
  executor.environment_.RunResources();  // Made now, since threads share it.
}

Executor::Overtaking::~Overtaking() {
  abandoned_ = true;
  for (auto& [index, waiter] : waiters_) {
    if (waiter.thread.joinable()) waiter.thread.join();
  }
}

void Executor::Overtaking::Run() {
  while (!AdvanceRegion(0, static_cast<int>(steps_.size()) - 1)) {
    if (std::exchange(has_advanced_, false)) continue;
    // The waiters notice timeouts and cancellation themselves.
    std::unique_lock lock(mutex_);
    changed_.wait(
        lock, [&] { return std::ranges::any_of(waiters_, [](const auto& entry) { return entry.second.has_ended; }); });
  }
}

bool Executor::Overtaking::AdvanceRegion(int begin, int end) {
  bool is_complete = true;
  for (int index = begin; index < end; index = steps_[index].end) {
    if (states_[index] == State::kDone) continue;
    if (AdvanceStep(index)) {
      SetStates(index, steps_[index].end, State::kDone);
    } else {
      is_complete = false;
    }
  }
  return is_complete;
}

bool Executor::Overtaking::AdvanceStep(int index) {
  const ir::Op& op = *steps_[index].op;
  const bool is_loop = op.kind == ir::Op::Kind::kLoop;
  if (states_[index] == State::kNew) {
    const auto has_ended = [&](int obstacle) {
      const auto found = obstacles_.find(obstacle);
      return found == obstacles_.end() || states_[found->second] == State::kDone;
    };
    if (!IsComputed(op.guard) || !std::ranges::all_of(op.awaits, has_ended)) return false;
    if (op.guard != nullptr && !executor_.Holds(op.guard)) return true;
    if (!AreInputsComputed(index)) return false;
    if (op.obstacle < 0 && !is_loop) {
      executor_.Execute(index, index + 1);
      return true;
    }
    executor_.current_ = index;
    executor_.environment_.control.Check();
    is_loop ? executor_.EnterLoop(index) : StartWaiter(index);
    states_[index] = State::kStarted;
  }
  return is_loop ? AdvanceLoop(index) : AdvanceWaiter(index);
}

bool Executor::Overtaking::AdvanceLoop(int index) {
  const int repeat = steps_[index].end - 1;
  while (AdvanceRegion(index + 1, repeat) && AreInputsComputed(repeat)) {
    if (!executor_.EndIteration(index)) return true;
    SetStates(index + 1, repeat, State::kNew);
    // The loop may be watching for something that follows a waiter.
    if (!waiters_.empty()) break;
  }
  return false;
}

void Executor::Overtaking::StartWaiter(int index) {
  Waiter& waiter = waiters_[index];
  waiter.thread = std::thread([this, &waiter, &call = *executor_.instructions_[index].call] {
    const auto announce = [&](bool& flag) {
      const std::lock_guard lock(mutex_);
      flag = true;
      changed_.notify_all();
    };
    try {
      const auto on_wait = [&] { announce(waiter.has_slept); };
      const WaitWatcher watcher(on_wait, abandoned_);
      call.Run();
    } catch (...) {
      waiter.error = std::current_exception();
    }
    announce(waiter.has_ended);
  });
}

bool Executor::Overtaking::AdvanceWaiter(int index) {
  Waiter& waiter = waiters_.at(index);
  {
    // Nothing overtakes a step that has no need to wait, so such runs keep one order.
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return waiter.has_slept || waiter.has_ended; });
    if (!waiter.has_ended) return false;
  }
  waiter.thread.join();
  const std::exception_ptr error = waiter.error;
  waiters_.erase(index);
  executor_.current_ = index;
  if (error != nullptr) std::rethrow_exception(error);
  return true;
}

bool Executor::Overtaking::IsComputed(const ir::Value* value) const {
  return value == nullptr || producers_[value->id] < 0 || states_[producers_[value->id]] == State::kDone;
}

bool Executor::Overtaking::AreInputsComputed(int index) const {
  return std::ranges::all_of(steps_[index].op->inputs, [&](const ir::Value* input) { return IsComputed(input); });
}

void Executor::Overtaking::SetStates(int begin, int end, State state) {
  std::fill(states_.begin() + begin, states_.begin() + end, state);
  has_advanced_ = true;
}

}  // namespace runnel
