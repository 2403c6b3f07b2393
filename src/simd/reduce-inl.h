// Folding a row of floats into one. Compiled once per instruction set.

#if defined(RUNNEL_SIMD_REDUCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RUNNEL_SIMD_REDUCE_INL_H_
#undef RUNNEL_SIMD_REDUCE_INL_H_
#else
#define RUNNEL_SIMD_REDUCE_INL_H_
#endif

#include "simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Each kind of fold has an identity and joins two vectors of any width.
#define RUNNEL_FOLD(Name, identity, expression)  \
  struct Name {                                  \
    static constexpr float kIdentity = identity; \
    template <class V>                           \
    static HWY_INLINE V Join(V a, V b) {         \
      return expression;                         \
    }                                            \
  }
RUNNEL_FOLD(SumFold, 0, a + b);
RUNNEL_FOLD(ProductFold, 1, (a * b));
RUNNEL_FOLD(MinFold, kInfinity, Minimum(a, b));
RUNNEL_FOLD(MaxFold, -kInfinity, Maximum(a, b));
// Passes over a NaN in `b`, and is the cheapest.
RUNNEL_FOLD(MaxOfNumbersFold, -kInfinity, AtLeast(a, b));
#undef RUNNEL_FOLD

template <class F, class V>
HWY_INLINE float FoldLanes(V v) {
  using D = hn::DFromV<V>;
  if constexpr (hn::MaxLanes(D()) > 4) {
    return FoldLanes<F>(F::Join(hn::LowerHalf(v), hn::UpperHalf(hn::Half<D>(), v)));
  } else {
    v = F::Join(v, hn::Shuffle1032(v));
    return hn::GetLane(F::Join(v, hn::Shuffle2301(v)));
  }
}

// Folds term(offset, WholeVector or PartVector) across [0, count).
template <class F, class Term>
HWY_INLINE float FoldTerms(int64_t count, const Term& term) {
  const Floats identity = Splat(F::kIdentity);
  Floats even = identity;
  Floats odd = identity;
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = F::Join(even, term(i, WholeVector()));
    odd = F::Join(odd, term(i + kLanes, WholeVector()));
  }
  for (; i < count; i += kLanes) {
    const PartVector part{HWY_MIN(kLanes, count - i)};
    even = F::Join(even, part.Pad(term(i, part), identity));
  }
  return FoldLanes<F>(F::Join(even, odd));
}

template <class F>
HWY_INLINE float FoldRow(const float* x, int64_t count) {
  return FoldTerms<F>(count, [=](int64_t i, auto vector) RUNNEL_INLINE { return vector.Load(x + i); });
}

}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
