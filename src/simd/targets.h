#pragma once

// Chooses the instruction sets that Highway compiles for. Include it before any Highway header:
//
//   #include "simd/targets.h"
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "simd/this_file.cc"
//   #include <hwy/foreach_target.h>  // Must precede highway.h.
//   #include <hwy/highway.h>
//
//   HWY_BEFORE_NAMESPACE();
//   namespace runnel::simd::HWY_NAMESPACE { void Scale(float* x, int64_t count) { ... } }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace runnel::simd { void Scale(float* x, int64_t count) { RUNNEL_DISPATCH(Scale)(x, count); } }
//   #endif
//
// Only Highway's headers are used. HWY_EXPORT and HWY_DYNAMIC_DISPATCH would link its shared library, which spends
// milliseconds calibrating a timer whenever it is loaded.

#include "simd/isa.h"

#ifdef __x86_64__

#define HWY_DISABLE_PCLMUL_AES
#define HWY_BASELINE_TARGETS HWY_SSE4
#define HWY_DISABLED_TARGETS (~(HWY_SSE4 | HWY_AVX2 | HWY_AVX3))

// The address of the active instruction set's version of a function or constant.
#define RUNNEL_DISPATCH(name)                                                  \
  (::runnel::simd::ActiveIsa() == ::runnel::simd::Isa::kAvx512 ? &N_AVX3::name \
   : ::runnel::simd::ActiveIsa() == ::runnel::simd::Isa::kAvx2 ? &N_AVX2::name \
                                                               : &N_SSE4::name)

#else

// Kernels keep vectors in arrays, which SVE does not allow.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define RUNNEL_DISPATCH(name) (&HWY_STATIC_DISPATCH(name))

#endif
