#include "formats/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/error.h"

namespace runnel {
namespace {

[[noreturn]] void FailIo(const char* action, std::string_view path, int error = errno) {
  throw StatusError(IoStatus(error, Format("cannot {} '{}'", action, path)));
}

// The path as the system takes it.
std::string Local(std::string_view path) {
  Require(path.find('\0') == std::string_view::npos, "the path '{}' goes on after a NUL",
          path.substr(0, path.find('\0')));
  if (path.starts_with("file://")) return std::string(path.substr(7));
  if (const size_t end = path.find("://"); end != std::string_view::npos && end > 0 && path.find('/') > end) {
    Fail(StatusCode::kUnimplemented, "cannot use '{}': only local files are supported, so copy it to a disk", path);
  }
  return std::string(path);
}

// Calls again after a signal.
template <class Call>
auto Uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

void WriteAll(int descriptor, std::string_view bytes, std::string_view path) {
  while (!bytes.empty()) {
    const ssize_t written = Uninterrupted([&] { return write(descriptor, bytes.data(), bytes.size()); });
    if (written < 0) FailIo("write", path);
    bytes.remove_prefix(written);
  }
}

}  // namespace

bool IsAtPath(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return Format(folder.empty() || folder.ends_with('/') ? "{}{}" : "{}/{}", folder, name);
}

std::string_view FolderOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : path.substr(0, std::max<size_t>(slash, 1));
}

std::string_view BaseNameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string AbsolutePath(std::string_view path) {
  if (MemoryFolder::IsMemoryPath(path)) return std::string(path);
  std::string local = Local(path);
  if (local.starts_with('/')) return local;
  const std::unique_ptr<char, void (*)(void*)> current(getcwd(nullptr, 0), std::free);
  if (current == nullptr) FailIo("resolve", path);
  return JoinPath(current.get(), local);
}

bool PathExists(std::string_view path) {
  if (MemoryFolder::IsMemoryPath(path)) return MemoryFolder::Find(path) || MemoryFolder::HasFolder(path);
  return access(Local(path).c_str(), F_OK) == 0 || errno == EACCES;
}

bool IsFolder(std::string_view path) {
  if (MemoryFolder::IsMemoryPath(path)) return MemoryFolder::HasFolder(path);
  struct stat info{};
  return stat(Local(path).c_str(), &info) == 0 && S_ISDIR(info.st_mode);
}

FileStamp StampOf(std::string_view path) {
  struct stat info{};
  if (MemoryFolder::IsMemoryPath(path) || stat(Local(path).c_str(), &info) != 0) return {};
  return {info.st_size, info.st_mtim.tv_sec * 1'000'000'000 + info.st_mtim.tv_nsec};
}

void MakeFolders(std::string_view path) {
  if (path.empty() || IsFolder(path)) return;
  const std::string local = Local(path);
  for (size_t end = 0; end != std::string::npos;) {
    end = local.find('/', end + 1);
    const std::string folder = local.substr(0, end);
    if (!IsFolder(folder) && mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) FailIo("make the folder", folder);
  }
}

void SyncFolder(std::string_view path) {
  const int folder = open(JoinPath(Local(path), ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void RenameFile(std::string_view from, std::string_view to) {
  const std::string target = Local(to);
  if (std::rename(Local(from).c_str(), target.c_str()) != 0) FailIo("write", to);
  SyncFolder(FolderOf(target));
}

void CopyFile(std::string_view from, std::string_view to) {
  constexpr int64_t kChunkBytes = 1 << 20;
  const InputFile source(from);
  AtomicFile copy(to);
  for (std::string chunk; copy.size() < source.size();) {
    chunk.resize(std::min(kChunkBytes, source.size() - copy.size()));
    source.ReadAt(copy.size(), chunk.data(), std::ssize(chunk));
    copy.Append(chunk);
  }
  copy.Commit();
}

void LinkOrCopyFile(std::string_view from, std::string_view to) {
  TryRemove(to);
  if (link(Local(from).c_str(), Local(to).c_str()) != 0) CopyFile(from, to);
}

void TryRemove(std::string_view path) noexcept {
  Catch([&] { static_cast<void>(std::remove(Local(path).c_str())); }).IgnoreError();
}

std::vector<std::string> NamesInFolder(std::string_view folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(Local(folder).c_str()), closedir);
  if (listing == nullptr) FailIo("list", folder);
  std::vector<std::string> names;
  while (const dirent* entry = (errno = 0, readdir(listing.get()))) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) FailIo("list", folder);
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<std::string> MatchingPaths(std::string_view pattern) {
  if (MemoryFolder::IsMemoryPath(pattern))
    return std::vector(MemoryFolder::Find(pattern) ? 1 : 0, std::string(pattern));
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&found, globfree);
  if (glob(Local(pattern).c_str(), GLOB_NOSORT | GLOB_PERIOD, nullptr, &found) == GLOB_NOSPACE) throw std::bad_alloc();
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  // A wildcard matches hidden files, but must not step through "." or "..".
  const auto dot_steps = [](std::string_view path) {
    int steps = 0;
    for (; !path.empty() && path != "/"; path = FolderOf(path)) {
      steps += BaseNameOf(path) == "." || BaseNameOf(path) == ".." ? 1 : 0;
    }
    return steps;
  };
  std::erase_if(paths, [&](const std::string& path) { return dot_steps(path) > dot_steps(pattern); });
  std::sort(paths.begin(), paths.end());
  return paths;
}

InputFile::InputFile(std::string_view path) : path_(path) {
  if (MemoryFolder::IsMemoryPath(path)) {
    memory_ = MemoryFolder::Find(path);
    if (!memory_) FailIo("open", path, ENOENT);
    size_ = std::ssize(memory_->bytes);
    return;
  }
  const std::string local = Local(path);
  descriptor_ = Uninterrupted([&] { return open(local.c_str(), O_RDONLY | O_CLOEXEC); });
  if (descriptor_ < 0) FailIo("open", path);
  struct stat info{};
  const int error = fstat(descriptor_, &info) != 0 ? errno : S_ISDIR(info.st_mode) ? EISDIR : 0;
  if (error != 0) {
    close(descriptor_);
    FailIo("read", path, error);
  }
  size_ = info.st_size;
}

InputFile::~InputFile() {
  if (!memory_) close(descriptor_);
}

bool InputFile::IsCurrent() const { return memory_ || IsAtPath(descriptor_, Local(path_)); }

void InputFile::ReadAt(int64_t offset, void* to, int64_t count) const {
  for (int64_t done = 0; done < count;) {
    char* const rest = static_cast<char*>(to) + done;
    const ssize_t got =
        memory_ ? static_cast<ssize_t>(memory_->bytes.copy(rest, count - done, std::min(offset + done, size_)))
                : Uninterrupted([&] { return pread(descriptor_, rest, count - done, offset + done); });
    if (got < 0) FailIo("read", path_);
    if (got == 0) Fail(StatusCode::kDataLoss, "'{}' ends too soon, at byte {}", path_, offset + done);
    done += got;
  }
}

std::string InputFile::Head() const {
  std::string head(std::min<int64_t>(size_, 256), '\0');
  ReadAt(0, head.data(), static_cast<int64_t>(head.size()));
  return head;
}

std::string InputFile::ReadAll() const {
  if (memory_) return std::string(memory_->bytes);
  // Pipes and devices have no size, and some have no end.
  constexpr int64_t kMaxUnsizedBytes = int64_t{1} << 31;
  std::string bytes(size_ + 1, '\0');
  for (size_t done = 0;;) {
    if (done == bytes.size()) {
      if (done > size_ + kMaxUnsizedBytes) Fail(StatusCode::kResourceExhausted, "'{}' does not end", path_);
      bytes.resize(std::max<size_t>(2 * done, 4096));
    }
    const ssize_t got = Uninterrupted([&] { return read(descriptor_, bytes.data() + done, bytes.size() - done); });
    if (got < 0) FailIo("read", path_);
    if (got == 0) {
      bytes.resize(done);
      return bytes;
    }
    done += got;
  }
}

AtomicFile::AtomicFile(std::string_view path) : path_(Local(path)) {
  static std::atomic<int64_t> count{0};
  do {
    temporary_ = JoinPath(FolderOf(path_), Format(".partial-{}-{}", getpid(), count++));
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && (errno == EEXIST || errno == EINTR));
  if (descriptor_ < 0) FailIo("write", path);
  struct stat earlier{};
  if (stat(path_.c_str(), &earlier) == 0) fchmod(descriptor_, earlier.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  unlink(temporary_.c_str());
}

void AtomicFile::Append(std::string_view bytes) {
  WriteAll(descriptor_, bytes, path_);
  size_ += static_cast<int64_t>(bytes.size());
}

const std::string& AtomicFile::Finish() {
  if (descriptor_ < 0) return temporary_;
  if (fsync(descriptor_) != 0 && errno != EINVAL) FailIo("write", path_);
  if (close(std::exchange(descriptor_, -1)) != 0) FailIo("write", path_);
  return temporary_;
}

void WriteWholeFile(std::string_view path, std::string_view bytes) {
  std::string target = Local(path);
  struct stat info{};
  if (stat(target.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    const std::unique_ptr<FILE, int (*)(FILE*)> device(std::fopen(target.c_str(), "we"), std::fclose);
    if (device == nullptr) FailIo("write", path);
    WriteAll(fileno(device.get()), bytes, path);
    return;
  }
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(target.c_str(), nullptr), std::free);
  if (resolved != nullptr) target = resolved.get();
  AtomicFile file(target);
  file.Append(bytes);
  file.Commit();
}

}  // namespace runnel
