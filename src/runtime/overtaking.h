#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/executor.h"

namespace runnel {

// One run of a plan in which a step may wait for a later one, as a put into a full queue does for a get. The steps go
// in their order on the calling thread. One that may wait runs on a thread of its own, and while it sleeps, the steps
// that do not depend on it go ahead.
class Executor::Overtaking {
 public:
  explicit Overtaking(Executor& executor);
  Overtaking(const Overtaking&) = delete;
  // Ends the waits that a failure has left.
  ~Overtaking();

  void Run();

 private:
  enum class State : uint8_t { kNew, kStarted, kDone };
  // Both flags are guarded by `mutex_`.
  struct Waiter {
    std::thread thread;
    std::exception_ptr error;
    bool has_slept = false;
    bool has_ended = false;
  };

  // Each does what can be done now, and returns whether that was all.
  bool AdvanceRegion(int begin, int end);
  bool AdvanceStep(int index);
  bool AdvanceLoop(int index);
  bool AdvanceWaiter(int index);

  void StartWaiter(int index);
  bool IsComputed(const ir::Value* value) const;
  bool AreInputsComputed(int index) const;
  void SetStates(int begin, int end, State state);

  Executor& executor_;
  const std::vector<ir::Step>& steps_;
  std::vector<State> states_;
  std::vector<int> producers_;    // By value id: a step, or -1.
  std::map<int, int> obstacles_;  // Their steps, by number.
  bool has_advanced_ = false;

  std::map<int, Waiter> waiters_;  // By step.
  std::atomic<bool> abandoned_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace runnel
