#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace runnel {

// Follows the waits of the thread that makes it, for as long as it lives.
class WaitWatcher {
 public:
  // `on_wait` is called before each sleep. Once `abandoned` is set, waits end as CANCELLED.
  WaitWatcher(FunctionRef<void()> on_wait, const std::atomic<bool>& abandoned);
  WaitWatcher(const WaitWatcher&) = delete;
  ~WaitWatcher();

 private:
  friend class RunControl;
  const FunctionRef<void()> on_wait_;
  const std::atomic<bool>& abandoned_;
};

// When one run must stop, and which files it may touch. The flags outlive the run.
class RunControl {
 public:
  using Clock = std::chrono::steady_clock;

  // Throws CANCELLED or DEADLINE_EXCEEDED once the run should end. Cheap enough for every iteration of a loop.
  void Check() const;
  // As Check, for a compilation that has `spent` more time on constants. Each run is granted a little of that whatever
  // its timeout, so that a timeout which suits warm runs does not keep a graph from ever being compiled.
  void CheckAfterFolding(Clock::duration spent);
  // Waits until `ready`, which is tested under `lock`, or throws as Check does.
  void Wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, FunctionRef<bool()> ready) const;
  // Throws PERMISSION_DENIED for a path outside `file_root`. Every op that opens a file calls this first.
  void CheckFileAccess(std::string_view path) const;

  const std::atomic<bool>* session_closed = nullptr;
  const std::atomic<bool>* cancelled = nullptr;
  Clock::time_point deadline = Clock::time_point::max();
  const std::string* file_root = nullptr;  // Null allows every path.
  Clock::duration folding{};
};

}  // namespace runnel
