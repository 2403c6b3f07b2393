#pragma once

// Which instruction set the vector kernels use, and the caches that they block for. Safe from many threads.

#include <atomic>
#include <cstddef>
#include <string_view>
#include <vector>

namespace runnel::simd {

// From narrowest to widest. The baseline is SSE4.2 on x86 and NEON on Arm, where it is the only one.
enum class Isa : int { kBaseline, kAvx2, kAvx512 };

// "baseline", "avx2" or "avx512".
std::string_view IsaName(Isa isa);
// Those that this machine runs, narrowest first.
std::vector<Isa> SupportedIsas();

namespace internal {
extern std::atomic<int> active_isa;  // Negative until chosen.
Isa ChooseIsa();
}  // namespace internal

// The widest that the machine runs, or the one that the environment variable RUNNEL_ISA names if that is narrower.
// Any other value of the variable is INVALID_ARGUMENT.
inline Isa ActiveIsa() {
  const int isa = internal::active_isa.load(std::memory_order_relaxed);
  return isa >= 0 ? static_cast<Isa>(isa) : internal::ChooseIsa();
}

// Makes a supported instruction set the active one, for tests. Sessions hold weights packed for one instruction set,
// so none may be in use on both sides of the change.
class ScopedIsa {
 public:
  explicit ScopedIsa(Isa isa);
  ~ScopedIsa();
  ScopedIsa(const ScopedIsa&) = delete;
  ScopedIsa& operator=(const ScopedIsa&) = delete;

 private:
  Isa saved_;
};

// Bytes of data cache: the first two levels of one core, and the last level, which cores share.
struct CacheSizes {
  size_t l1;
  size_t l2;
  size_t l3;
};
const CacheSizes& Caches();

}  // namespace runnel::simd
