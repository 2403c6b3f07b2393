#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace runnel {

// When one run must stop, and which files it may touch. The flags outlive the run.
class RunControl {
 public:
  using Clock = std::chrono::steady_clock;

  // Throws CANCELLED or DEADLINE_EXCEEDED once the run should end. Cheap enough for every turn of a loop.
  void Check() const;
  // Waits until `ready`, which is tested under `lock`, or throws as Check does.
  void Wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, FunctionRef<bool()> ready) const;
  // Throws PERMISSION_DENIED for a path outside `file_root`. Every op that opens a file calls this first.
  void CheckFileAccess(std::string_view path) const;

  const std::atomic<bool>* session_closed = nullptr;
  const std::atomic<bool>* cancelled = nullptr;
  Clock::time_point deadline = Clock::time_point::max();
  const std::string* file_root = nullptr;  // Null allows every path.
};

}  // namespace runnel
