#include "faults/faults.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <new>
#include <optional>
#include <string_view>

#include "base/error.h"

namespace runnel::test {
namespace {

std::atomic<bool> armed{false};
Fault::Kind armed_kind;
std::atomic<int64_t> countdown{0};

bool IsAboutMemory() { return armed_kind != Fault::Kind::kDiskFull && armed_kind != Fault::Kind::kKilled; }

bool AllocationFails() {
  if (!armed || !IsAboutMemory()) return false;
  const int64_t left = countdown--;
  return left == 0 || (left < 0 && armed_kind == Fault::Kind::kNoMoreMemory);
}

// What kNoLargeMemory spares: protobuf's elements, its tables of 2^n pointers, and all that its own libraries ask for.
bool MayBeProtobufs(size_t bytes, void* caller) {
  if (bytes < 300 || std::has_single_bit(bytes)) return true;
  Dl_info found{};
  const std::string_view library = dladdr(caller, &found) != 0 ? found.dli_fname : "";
  return library.find("/libprotobuf") != library.npos || library.find("/libabsl") != library.npos;
}

bool ChangeFails() { return armed && !IsAboutMemory() && countdown-- <= 0; }

int FailChange() {
  if (armed_kind == Fault::Kind::kKilled) std::raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

}  // namespace

Fault::Fault(Kind kind, int64_t successes) {
  armed_kind = kind;
  countdown = successes;
  armed = true;
}

Fault::~Fault() { armed = false; }

int64_t Fault::successes_left() { return countdown; }

void FailEachAllocation(FunctionRef<void()> before, FunctionRef<void()> body, FunctionRef<void(bool ok)> after) {
  before();
  body();  // What is made once a process is then out of the way.
  for (const Fault::Kind kind : kMemoryFaults) {
    int64_t successes = 0;
    do {
      before();
      std::optional<Fault> fault(std::in_place, kind, successes++);
      const Status status = Catch(body);
      fault.reset();
      ASSERT_TRUE(status.ok() || status.code() == StatusCode::kResourceExhausted) << successes << " " << status;
      after(status.ok());
    } while (Fault::happened() && !testing::Test::HasFailure());
    EXPECT_TRUE(successes > 10 || kind == Fault::Kind::kNoLargeMemory) << successes;
  }
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker chooses these names.
extern "C" {
void* __real_malloc(size_t bytes);
ssize_t __real_write(int file, const void* data, size_t bytes);
int __real_rename(const char* from, const char* to);
int __real_link(const char* from, const char* to);

void* __wrap_malloc(size_t bytes) { return AllocationFails() ? nullptr : __real_malloc(bytes); }

ssize_t __wrap_write(int file, const void* data, size_t bytes) {
  if (!ChangeFails()) return __real_write(file, data, bytes);
  __real_write(file, data, bytes / 2);
  return FailChange();
}

// Does not wait for the disk, which no test can tell.
int __wrap_fsync(int /*file*/) { return ChangeFails() ? FailChange() : 0; }
int __wrap_rename(const char* from, const char* to) { return ChangeFails() ? FailChange() : __real_rename(from, to); }
int __wrap_link(const char* from, const char* to) {
  errno = EPERM;
  if (WithoutHardLinks::active) return -1;
  return ChangeFails() ? FailChange() : __real_link(from, to);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace runnel::test

void* operator new(size_t bytes) {
  using namespace runnel::test;
  const bool spared =
      armed && armed_kind == Fault::Kind::kNoLargeMemory && MayBeProtobufs(bytes, __builtin_return_address(0));
  void* block = spared ? __real_malloc(bytes) : __wrap_malloc(bytes);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new[](size_t bytes) { return operator new(bytes); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

// The other forms of operator delete remain the sanitizer's. Protobuf and LevelDB drop a block or two when an
// allocation throws inside them. NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "alloc_dealloc_mismatch=0:detect_leaks=0"; }
