#pragma once

// This program replaces operator new, and is linked with --wrap for malloc and for the calls that change files.

#include <cstdint>

#include "base/function_ref.h"

namespace runnel::test {

// While it lives, one call goes wrong: the one that comes after `successes` others of its kind.
class Fault {
 public:
  enum class Kind : uint8_t {
    kNoMemory,       // An allocation fails.
    kNoMoreMemory,   // So do all later ones.
    kNoLargeMemory,  // Only that of a tensor or a large block fails.
    kDiskFull,       // A change to a file fails, and so do all later ones.
    kKilled,         // The process is killed before a change to a file, or half-way through a write.
  };

  Fault(Kind kind, int64_t successes);
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault();

  // Whether the latest Fault came about.
  static bool happened() { return successes_left() < 0; }
  static int64_t successes_left();
};

// While it lives, and if it `applies`, the file system has no hard links.
struct WithoutHardLinks {
  explicit WithoutHardLinks(bool applies) { active = applies; }
  WithoutHardLinks(const WithoutHardLinks&) = delete;
  ~WithoutHardLinks() { active = false; }
  static inline bool active = false;
};

#ifdef RUNNEL_PRIVATE_PROTOBUF
inline constexpr Fault::Kind kMemoryFaults[] = {Fault::Kind::kNoMemory, Fault::Kind::kNoMoreMemory};
#else
// The shared protobuf's maps and lists cannot be destroyed once they have failed to grow.
inline constexpr Fault::Kind kMemoryFaults[] = {Fault::Kind::kNoLargeMemory};
#endif

// Calls `body` with each of its allocations failing in turn, and `after` with what it ended with.
void FailEachAllocation(FunctionRef<void()> before, FunctionRef<void()> body, FunctionRef<void(bool ok)> after);

}  // namespace runnel::test
