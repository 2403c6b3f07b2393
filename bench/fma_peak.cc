#include "fma_peak.h"

// clang-format off
#include "simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_peak.cc"
#include <hwy/foreach_target.h>
#include "simd/gemm-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {
namespace {

double SaturateMultipliers() {
  constexpr int kChains = 12;
  constexpr int kRounds = 300000;
  Floats factor = Splat(0.5F);
  KeepInRegister(factor);
  Floats sums[kChains];
  RUNNEL_UNROLL(i, kChains) sums[i] = Splat(static_cast<float>(i));
  for (int round = 0; round < kRounds; ++round) {
    RUNNEL_UNROLL(i, kChains) sums[i] = hn::MulAdd(sums[i], factor, factor);
  }
  RUNNEL_UNROLL(i, kChains) factor += sums[i];
  [[maybe_unused]] const volatile float used = SumOf(factor);
  return 2.0 * kLanes * kChains * kRounds;
}

}  // namespace
}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
double runnel::simd::SaturateMultipliers() { return RUNNEL_DISPATCH(SaturateMultipliers)(); }
#endif
