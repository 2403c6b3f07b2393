#pragma once

#include <chrono>
#include <string_view>

namespace runnel {

// Lets the threads and processes that use a folder take turns. It is advisory, and is gone without where the file
// system has no locks or another holder outlasts `patience`, so that a stopped process hangs no other.
class FolderLock {
 public:
  enum class Kind : bool { kShared, kExclusive };
  // Far longer than moving a checkpoint or a model into place takes.
  static constexpr std::chrono::milliseconds kUsualPatience{5000};

  FolderLock(std::string_view folder, Kind kind, std::chrono::milliseconds patience = kUsualPatience);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { Release(); }

  // Whether another holder outlasted the patience.
  bool timed_out() const { return timed_out_; }
  void Release();

 private:
  int descriptor_ = -1;
  bool timed_out_ = false;
};

}  // namespace runnel
