#include "faults/faults.h"

#include <sys/types.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <new>

namespace runnel::test {
namespace {

std::atomic<bool> armed{false};
Fault::Kind armed_kind;
std::atomic<int64_t> successes_left{0};

bool IsAboutMemory() { return armed_kind == Fault::Kind::kNoMemory || armed_kind == Fault::Kind::kNoLargeMemory; }

bool AllocationFails() { return armed && IsAboutMemory() && successes_left-- == 0; }

bool ChangeFails() { return armed && !IsAboutMemory() && successes_left-- <= 0; }

int FailChange() {
  if (armed_kind == Fault::Kind::kKilled) std::raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

}  // namespace

Fault::Fault(Kind kind, int64_t successes) {
  armed_kind = kind;
  successes_left = successes;
  armed = true;
}

Fault::~Fault() { armed = false; }

bool Fault::happened() { return successes_left < 0; }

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
int __wrap_link(const char* from, const char* to) { return ChangeFails() ? FailChange() : __real_link(from, to); }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace runnel::test

// Protobuf's containers cannot be destroyed once they have failed to get an element, or a table of 2^n pointers.
void* operator new(size_t bytes) {
  using namespace runnel::test;
  const bool spared = armed && armed_kind == Fault::Kind::kNoLargeMemory && (bytes < 300 || std::has_single_bit(bytes));
  void* block = spared ? __real_malloc(bytes) : __wrap_malloc(bytes);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new[](size_t bytes) { return operator new(bytes); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

// The other forms of operator delete remain the sanitizer's. Protobuf and LevelDB drop a block or two when an
// allocation throws inside them. NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "alloc_dealloc_mismatch=0:detect_leaks=0"; }
