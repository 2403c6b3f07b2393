#include "ops/run_control.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"

namespace runnel {

void RunControl::Check() const {
  if (session_closed != nullptr && session_closed->load(std::memory_order_relaxed)) {
    Fail(StatusCode::kCancelled, "the session has been closed");
  }
  if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed))
    Fail(StatusCode::kCancelled, "the run was cancelled");
  if (deadline != Clock::time_point::max() && Clock::now() >= deadline) {
    Fail(StatusCode::kDeadlineExceeded, "the run took longer than its timeout");
  }
}

void RunControl::Wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                      FunctionRef<bool()> ready) const {
  // Cancelling is a plain store that wakes no one, so a waiter looks at it this often.
  constexpr auto kPoll = std::chrono::milliseconds(10);
  while (!ready()) {
    Check();
    changed.wait_until(lock, std::min(deadline, Clock::now() + kPoll));
  }
}

void RunControl::CheckFileAccess(std::string_view path) const {
  if (file_root == nullptr) return;
  namespace fs = std::filesystem;
  const auto resolve = [](std::string_view text, std::error_code& error) {
    const fs::path absolute = fs::absolute(text, error);
    return error ? absolute : fs::weakly_canonical(absolute, error);
  };
  std::error_code root_error;
  std::error_code path_error;
  const fs::path relative = resolve(path, path_error).lexically_relative(resolve(*file_root, root_error));
  if (root_error || path_error || relative.empty() || *relative.begin() == ".." || path.find('\0') != path.npos) {
    Fail(StatusCode::kPermissionDenied, "'{}' is outside '{}', the only folder that this session may use", path,
         *file_root);
  }
}

}  // namespace runnel
