#include "cli/npy_rows.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "cli/elements.h"
#include "cli/failure.h"
#include "cli/npy.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

// Beside the file that the path leads to, since the temporary folder may be in memory or on another disk.
std::string TemporaryName(const std::string& path) {
  return fmt::format("{}.{}.tmp", std::filesystem::weakly_canonical(path).string(), getpid());
}

std::atomic<int> deferred_signal;

// While it lives, a signal to stop is only noted. The process gets it afterwards.
class DeferredStop {
 public:
  DeferredStop() {
    for (size_t i = 0; i < kSignals.size(); ++i) {
      earlier_[i] = std::signal(kSignals[i], [](int signal) { deferred_signal = signal; });
      if (earlier_[i] == SIG_IGN) std::signal(kSignals[i], SIG_IGN);
    }
  }
  DeferredStop(const DeferredStop&) = delete;
  ~DeferredStop() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], earlier_[i]);
    if (deferred_signal != 0) std::raise(deferred_signal);
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
  std::array<void (*)(int), kSignals.size()> earlier_{};
};

}  // namespace

NpyRows::NpyRows(const std::string& path, const TensorSpec& output)
    : path_(path), output_(output), spool_(std::fopen(TemporaryName(path).c_str(), "w+bx"), std::fclose) {
  Require(spool_ != nullptr);
  std::remove(TemporaryName(path).c_str());
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path))
    Misuse("the results of --rows go to regular files, and '{}' is none", path);
  for (int axis = 1; axis < output.shape.rank(); ++axis) row_shape_.AddDim(std::max<int64_t>(output.shape[axis], 0));
}

void NpyRows::Require(bool succeeded) const {
  if (deferred_signal != 0) Fail("cannot write '{}': {}", path_, strsignal(deferred_signal));
  if (!succeeded) Fail("cannot write '{}': {}", path_, std::strerror(errno));
}

void NpyRows::Spool(std::string_view bytes) {
  Require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, spool_.get()) == 1);
}

void NpyRows::Add(const Tensor& row) {
  if (rows_++ == 0) row_shape_ = row.shape();
  if (row.shape() != row_shape_) {
    Fail("'{}' is {} here and {} before, but a .npy file has rows of one shape; leave out --output to get JSON",
         output_.name, ShapeText(row.shape()), ShapeText(row_shape_));
  }
  output_.dtype = row.dtype();
  if (row.dtype() != DT_STRING) return Spool(ConvertTensor(row, NpyType(row.dtype())).tensor_data());
  for (const tstring& text : row.values<tstring>()) {
    CheckNpyText(text.view(), output_.name);
    const size_t size = text.size();
    longest_string_ = std::max(longest_string_, size);
    Spool({reinterpret_cast<const char*>(&size), sizeof size});
    Spool(text.view());
  }
}

void NpyRows::CopyRows(std::FILE* to) {
  std::FILE* const from = spool_.get();
  Require(std::fseek(from, 0, SEEK_SET) == 0);
  size_t size = 0;
  if (output_.dtype == DT_STRING) {
    for (std::string padded; std::fread(&size, sizeof size, 1, from) == 1;) {
      padded.assign(longest_string_, '\0');
      Require(std::fread(padded.data(), 1, size, from) == size &&
              std::fwrite(padded.data(), padded.size(), 1, to) == 1);
    }
  } else {
    std::string chunk(kChunkBytes, '\0');
    while ((size = std::fread(chunk.data(), 1, chunk.size(), from)) > 0)
      Require(std::fwrite(chunk.data(), size, 1, to) == 1);
  }
  Require(std::ferror(from) == 0);
}

TensorShape NpyRows::shape() const {
  TensorShape whole = row_shape_;
  whole.InsertDim(0, rows_);
  return whole;
}

void NpyRows::WriteTemporary() {
  const std::string header = NpyHeader(output_.dtype, shape(), longest_string_);
  const File file(std::fopen(TemporaryName(path_).c_str(), "wbx"), std::fclose);
  Require(file != nullptr);
  struct stat earlier{};
  if (stat(path_.c_str(), &earlier) == 0) fchmod(fileno(file.get()), earlier.st_mode & ACCESSPERMS);
  Require(std::fwrite(header.data(), header.size(), 1, file.get()) == 1);
  CopyRows(file.get());
  Require(std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0);
  spool_.reset();  // Its room on the disk may be needed for the next array.
}

void NpyRows::CommitAll(std::vector<NpyRows>& arrays) {
  const DeferredStop deferred;
  try {
    for (NpyRows& array : arrays) array.WriteTemporary();
    for (const NpyRows& array : arrays) {
      const std::filesystem::path target = std::filesystem::weakly_canonical(array.path_);
      if (std::rename(TemporaryName(array.path_).c_str(), target.c_str()) != 0) array.Require(false);
    }
  } catch (const std::exception&) {
    for (const NpyRows& array : arrays) std::remove(TemporaryName(array.path_).c_str());
    throw;
  }
}

}  // namespace runnel::cli
