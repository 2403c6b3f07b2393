#include "ops/run_control.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "formats/files.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;

thread_local const WaitWatcher* watcher = nullptr;

std::string_view WithoutScheme(std::string_view path) { return path.substr(path.starts_with("file://") ? 7 : 0); }

// Where a path leads, through every link. Empty if that could change as missing files and folders are made.
fs::path Resolve(std::string_view text) {
  std::error_code error;
  fs::path resolved;
  bool exists = true;
  for (const fs::path& part : fs::absolute(WithoutScheme(text), error)) {
    if (part.empty() || part == ".") continue;
    if (!exists && part == "..") return {};
    resolved /= part;
    exists = exists && fs::exists(fs::symlink_status(resolved, error));
    if (exists) resolved = fs::canonical(resolved, error);
    if (resolved.empty()) break;
  }
  return resolved;
}

// The root itself does not count: as the prefix of a checkpoint, it would name files beside it.
bool LiesInside(std::string_view path, const fs::path& root) {
  if (root.empty() || path.find('\0') != std::string_view::npos) return false;
  const fs::path relative = Resolve(path).lexically_relative(root);
  return !relative.empty() && relative != "." && *relative.begin() != "..";
}

}  // namespace

WaitWatcher::WaitWatcher(FunctionRef<void()> on_wait, const std::atomic<bool>& abandoned)
    : on_wait_(on_wait), abandoned_(abandoned) {
  watcher = this;
}

WaitWatcher::~WaitWatcher() { watcher = nullptr; }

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

void RunControl::CheckAfterFolding(Clock::duration spent) {
  // More than the constants of most models take in all.
  constexpr auto kGranted = std::chrono::milliseconds(25);
  folding += spent;
  if (folding > kGranted) Check();
}

void RunControl::Wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                      FunctionRef<bool()> ready) const {
  // Cancelling is a plain store that wakes no one, so a waiter looks at it this often.
  constexpr auto kPoll = std::chrono::milliseconds(10);
  while (!ready()) {
    Check();
    if (watcher != nullptr) {
      if (watcher->abandoned_) Fail(StatusCode::kCancelled, "another part of the run has failed");
      watcher->on_wait_();
    }
    changed.wait_until(lock, std::min(deadline, Clock::now() + kPoll));
  }
}

void RunControl::CheckFileAccess(std::string_view path) const {
  if (file_root == nullptr) return;
  const fs::path root = Resolve(*file_root);
  bool allowed = LiesInside(path, root);
  // A checkpoint's prefix stands for the files whose names start with it.
  std::error_code error;
  if (const fs::path prefix = WithoutScheme(path); allowed && fs::exists(prefix.native() + ".index", error)) {
    const std::string folder = fs::absolute(prefix).parent_path();
    for (const std::string& name : NamesInFolder(folder)) {
      if (name.starts_with(prefix.filename().native() + '.'))
        allowed = allowed && LiesInside(JoinPath(folder, name), root);
    }
  }
  if (!allowed) {
    Fail(StatusCode::kPermissionDenied, "'{}' is not inside '{}', the only folder that this session may use", path,
         *file_root);
  }
}

}  // namespace runnel
