#include "formats/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <thread>
#include <utility>

#include "formats/files.h"

namespace runnel {

FolderLock::FolderLock(std::string_view folder, Kind kind, std::chrono::milliseconds patience) {
  if (MemoryFolder::IsMemoryPath(folder)) return;
  const std::string path = AbsolutePath(folder);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  // Opened anew each time, since the holder may put another folder in this one's place.
  while ((descriptor_ = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0) {
    const bool locked = flock(descriptor_, (kind == Kind::kShared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0;
    if (locked ? IsAtPath(descriptor_, path) : errno != EWOULDBLOCK) return;
    Release();
    timed_out_ = std::chrono::steady_clock::now() >= deadline;
    if (timed_out_) return;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void FolderLock::Release() {
  if (descriptor_ < 0) return;
  // Closing alone would leave the lock with a child that was forked meanwhile.
  flock(descriptor_, LOCK_UN);
  close(std::exchange(descriptor_, -1));
}

}  // namespace runnel
