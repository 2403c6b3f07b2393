// What the kernels that keep arrays of vectors in registers share. Compiled once per instruction set.

#if defined(RUNNEL_SIMD_GEMM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RUNNEL_SIMD_GEMM_INL_H_
#undef RUNNEL_SIMD_GEMM_INL_H_
#else
#define RUNNEL_SIMD_GEMM_INL_H_
#endif

#include <cstdint>

#include "simd/math-inl.h"

// A loop that is always unrolled in full, so that the arrays it indexes can live in registers.
#define RUNNEL_UNROLL(index, count) _Pragma("GCC unroll 64") for (int index = 0; index < (count); ++index)

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {

inline constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

// Hides how an index changes, or the compiler would turn it into one moving pointer for each of its uses.
HWY_INLINE int64_t Opaque(int64_t index) {
  asm("" : "+r"(index));
  return index;
}

// Stops the compiler from loading a vector again for each of its uses.
HWY_INLINE void KeepInRegister([[maybe_unused]] Floats& v) {
#if HWY_ARCH_X86
  asm("" : "+v"(v.raw));
#endif
}

// Any address will do, since a prefetch never faults.
HWY_INLINE void PrefetchToL2(uintptr_t address) { __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2); }

}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
