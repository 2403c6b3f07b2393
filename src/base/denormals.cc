#include "base/thread_pool.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace runnel {
namespace {

// The working mode also rounds to nearest and masks every trap, whatever the host has chosen for itself.
#if defined(__x86_64__)
uint64_t ReadMode() { return _mm_getcsr(); }
void WriteMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
constexpr uint64_t kWorkingMode = 0x9fc0;
#elif defined(__aarch64__)
uint64_t ReadMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void WriteMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
constexpr uint64_t kWorkingMode = uint64_t{1} << 24;
#else
uint64_t ReadMode() { return 0; }
void WriteMode(uint64_t /*mode*/) {}
constexpr uint64_t kWorkingMode = 0;
#endif

}  // namespace

ScopedFlushDenormals::ScopedFlushDenormals() : saved_(ReadMode()) { WriteMode(kWorkingMode); }
ScopedFlushDenormals::~ScopedFlushDenormals() { WriteMode(saved_); }

}  // namespace runnel
