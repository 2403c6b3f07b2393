#pragma once

// This program replaces operator new, and is linked with --wrap for malloc and for the calls that change files.

#include <cstdint>

namespace runnel::test {

// While it lives, one call goes wrong: the one that comes after `successes` others of its kind.
class Fault {
 public:
  enum class Kind : uint8_t {
    kNoMemory,       // An allocation fails.
    kNoLargeMemory,  // Only that of a tensor or a large block does, for calls that build protocol buffers.
    kDiskFull,       // A change to a file fails, and so do all later ones.
    kKilled,         // The process is killed before a change to a file, or half-way through a write.
  };

  Fault(Kind kind, int64_t successes);
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault();

  // Whether the latest Fault came about.
  static bool happened();
};

}  // namespace runnel::test
