#pragma once

// Local files, and those of a MemoryFolder. Failures throw a StatusError that names the path. "file://" in front of a
// path is ignored.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/memory_folder.h"
#include "runnel/status.h"

namespace runnel {

// The status for a value of errno, as "context: cause".
Status IoStatus(int error, std::string_view context);

// `name` alone if `folder` is empty.
std::string JoinPath(std::string_view folder, std::string_view name);
// Empty for a path without a folder.
std::string_view FolderOf(std::string_view path);
std::string_view BaseNameOf(std::string_view path);

// So that it still means the same after the process has changed its folder.
std::string AbsolutePath(std::string_view path);

bool PathExists(std::string_view path);
bool IsFolder(std::string_view path);
// The size and the time of the last change, by which to tell later whether a file is still the same. Zeros if it is
// missing or in memory.
using FileStamp = std::pair<int64_t, int64_t>;
FileStamp StampOf(std::string_view path);
// Makes the folder and those above it, where they are missing.
void MakeFolders(std::string_view path);
// Returns once the folder's list of names is on the disk, as far as the file system can tell.
void SyncFolder(std::string_view path);
// Replaces `to`, and returns once the change is on the disk.
void RenameFile(std::string_view from, std::string_view to);
// Replaces `to` in one step.
void CopyFile(std::string_view from, std::string_view to);
// Gives a file a second name or, where the file system cannot, a copy. `to` is missing for a moment.
void LinkOrCopyFile(std::string_view from, std::string_view to);
// Removes a file or an empty folder, if it can.
void TryRemove(std::string_view path) noexcept;
// Sorted. Unlike std::filesystem's iterators in GCC 12, this does not end the process when memory runs out.
std::vector<std::string> NamesInFolder(std::string_view folder);
// The sorted paths that match a shell pattern.
std::vector<std::string> MatchingPaths(std::string_view pattern);

// Whether a local path leads to this open file or folder.
bool IsAtPath(int descriptor, const std::string& path);

// An open file. Reads are safe from many threads.
class InputFile {
 public:
  explicit InputFile(std::string_view path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  // When it was opened.
  int64_t size() const { return size_; }
  // Whether the path still leads to this file.
  bool IsCurrent() const;
  // DATA_LOSS if the file ends too soon.
  void ReadAt(int64_t offset, void* to, int64_t count) const;
  // Enough of the first bytes to tell what kind of file it is.
  std::string Head() const;
  // Everything, also of a pipe.
  std::string ReadAll() const;

 private:
  std::string path_;
  int descriptor_ = -1;
  std::optional<MemoryFolder::File> memory_;
  int64_t size_ = 0;
};

inline std::string ReadWholeFile(std::string_view path) { return InputFile(path).ReadAll(); }

// Writes a file under a temporary name beside `path`, which is left alone until Commit.
class AtomicFile {
 public:
  explicit AtomicFile(std::string_view path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  // Removes the temporary file, if it is still there.
  ~AtomicFile();

  void Append(std::string_view bytes);
  int64_t size() const { return size_; }
  // Puts the bytes on the disk, and returns the temporary name for the caller to move.
  const std::string& Finish();
  void Commit() { RenameFile(Finish(), path_); }

 private:
  std::string path_;
  std::string temporary_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

// Replaces the file in one step. A device or a pipe is written in place, and a symbolic link is followed.
void WriteWholeFile(std::string_view path, std::string_view bytes);

}  // namespace runnel
