// Functions of vectors of floats, of any width. Compiled once per instruction set. Unless a comment says otherwise
// they are within 6 ULP, keep NaN, and give the limit at the infinities. Denormal results may be zero.
// The coefficients are minimax fits of the relative error over the ranges stated.

#if defined(RUNNEL_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RUNNEL_SIMD_MATH_INL_H_
#undef RUNNEL_SIMD_MATH_INL_H_
#else
#define RUNNEL_SIMD_MATH_INL_H_
#endif

#include <limits>

#include "simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {

// `value` in every lane of a vector like the first argument.
template <class V>
HWY_INLINE V Like(V /*like*/, float value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// max(x, low) and min(x, high) that keep a NaN in x. The x86 instructions return their second operand for a NaN.
template <class V>
HWY_INLINE V AtLeast(V x, V low) {
#if HWY_ARCH_X86
  return hn::Max(low, x);
#else
  return hn::IfThenElse(x < low, low, x);
#endif
}

template <class V>
HWY_INLINE V AtMost(V x, V high) {
#if HWY_ARCH_X86
  return hn::Min(high, x);
#else
  return hn::IfThenElse(high < x, high, x);
#endif
}

template <class V>
HWY_INLINE V Clip(V x, float low, float high) {
  return AtMost(AtLeast(x, Like(x, low)), Like(x, high));
}

// NaN if either operand is.
template <class V>
HWY_INLINE V Maximum(V a, V b) {
  return hn::IfThenElse(b == b, AtLeast(a, b), b);  // NOLINT(misc-redundant-expression)
}

template <class V>
HWY_INLINE V Minimum(V a, V b) {
  return hn::IfThenElse(b == b, AtMost(a, b), b);  // NOLINT(misc-redundant-expression)
}

// c0 + c1 x + c2 x^2 + ...
template <class V, class... Rest>
HWY_INLINE V Polynomial(V x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Like(x, c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Like(x, c0));
  }
}

namespace detail {

// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693145751953125F;
inline constexpr float kLn2Low = 1.42860677e-6F;
// Adding this rounds to an integer, and leaves that integer plus the exponent's bias in the lowest bits.
inline constexpr float kRoundAndBias = 12582912.0F + 127.0F;

template <class V>
HWY_INLINE V PowerOfTwo(V biased) {
  const hn::DFromV<V> d;
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), biased)));
}

// Splits x into n ln 2 + r. Returns r, and sets `biased` to n + kRoundAndBias.
template <class V>
HWY_INLINE V ReduceByLn2(V x, V& biased) {
  biased = hn::MulAdd(x, Like(x, 1.44269504F), Like(x, kRoundAndBias));
  const V n = biased - Like(x, kRoundAndBias);
  return hn::NegMulAdd(n, Like(x, kLn2Low), hn::NegMulAdd(n, Like(x, kLn2High), x));
}

// (exp(r) - 1 - r) / r^2 on [-0.36, 0.36].
template <class V>
HWY_INLINE V ExpCurve(V r) {
  return Polynomial(r, 0.499999977F, 0.166665235F, 0.0416672871F, 0.00836913454F, 0.00138820242F);
}

// (exp(r) - 1) / r there.
template <class V>
HWY_INLINE V ExpSlope(V r) {
  return hn::MulAdd(ExpCurve(r), r, Like(r, 1));
}

// exp(x) for x in [-88, 89], but infinite already from 88.38.
template <class V>
HWY_INLINE V ExpInRange(V x) {
  V biased;
  const V r = ReduceByLn2(x, biased);
  return hn::MulAdd(ExpSlope(r), r, Like(x, 1)) * PowerOfTwo(biased);
}

}  // namespace detail

template <class V>
HWY_INLINE V Exp(V x) {
  // Keeping the two parts of the reduced argument apart holds the error below one ulp without fused multiply-adds too.
  x = Clip(x, -88, 89);
  V biased;
  const V r = detail::ReduceByLn2(x, biased), minus_n = Like(x, detail::kRoundAndBias) - biased;
  const V high = hn::MulAdd(minus_n, Like(x, detail::kLn2High), x), low = minus_n * Like(x, detail::kLn2Low);
  const V mantissa = high + hn::MulAdd(detail::ExpCurve(r), r * r, low) + Like(x, 1);
  // 2^128 is no float, so positive exponents are applied in two steps.
  const V step = hn::IfThenElseZero(x > Like(x, 1), Like(x, 1));
  return mantissa * detail::PowerOfTwo(biased - step) * (step + Like(x, 1));
}

// A cheaper Exp for x <= 0.
template <class V>
HWY_INLINE V ExpOfNonPositive(V x) {
  return detail::ExpInRange(AtLeast(x, Like(x, -88)));
}

// exp(x) - 1 for x <= 0.
template <class V>
HWY_INLINE V Expm1OfNonPositive(V x) {
  V biased;
  const V r = detail::ReduceByLn2(AtLeast(x, Like(x, -88)), biased);
  const V scale = detail::PowerOfTwo(biased);
  return hn::MulAdd(detail::ExpSlope(r) * r, scale, scale - Like(x, 1));
}

// Denormals count as zero.
template <class V>
HWY_INLINE V Log(V x) {
  using Limits = std::numeric_limits<float>;
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  // x = 2^n (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
  const auto exponent = hn::ShiftRight<23>(hn::BitCast(di, x) - hn::Set(di, 0x3f3504f3));
  const V f = hn::BitCast(d, hn::BitCast(di, x) - hn::ShiftLeft<23>(exponent)) - Like(x, 1);
  const V n = hn::ConvertTo(d, exponent);
  const V curve = Polynomial(f, -0.5F, 0.333333318F, -0.250008217F, 0.200012207F, -0.166233272F, 0.142018829F,
                             -0.131606351F, 0.127608572F, -0.0763227526F);
  V y = hn::MulAdd(n, Like(x, detail::kLn2High), hn::MulAdd(f * f, curve, n * Like(x, detail::kLn2Low)) + f);
  y = hn::IfThenElse(x < Like(x, Limits::infinity()), y, x);
  y = hn::IfThenElse(x < Like(x, 0), Like(x, Limits::quiet_NaN()), y);
  return hn::IfThenElse(hn::Abs(x) < Like(x, Limits::min()), Like(x, -Limits::infinity()), y);
}

template <class V>
HWY_INLINE V Log1p(V x) {
  // The quotient undoes the rounding of 1 + x. Where that sum is 1 or infinite, the result is x.
  const V sum = x + Like(x, 1);
  const V log = Log(sum);
  return hn::IfThenElse(hn::Or(sum == Like(x, 1), sum == log), x, log * (x / (sum - Like(x, 1))));
}

template <class V>
HWY_INLINE V Sigmoid(V x) {
  return Like(x, 1) / (Like(x, 1) + detail::ExpInRange(Clip(hn::Neg(x), -88, 89)));
}

// x sigmoid(x), so NaN at minus infinity, as that product is.
template <class V>
HWY_INLINE V Swish(V x) {
  return x / (Like(x, 1) + detail::ExpInRange(Clip(hn::Neg(x), -88, 89)));
}

template <class V>
HWY_INLINE V Tanh(V x) {
  // Fitted up to 8.3. The curve has passed 1 by 9.5, so large arguments give exactly 1.
  x = Clip(x, -9.5F, 9.5F);
  const V s = x * x;
  const V p = Polynomial(s, 1.0F, 0.1342587F, 0.00354916855F, 2.15084861e-05F, 1.46482468e-08F);
  const V q = Polynomial(s, 1.0F, 0.467591948F, 0.0260799474F, 0.000337394949F, 8.29510323e-07F);
  return Clip(x * p / q, -1, 1);
}

template <class V>
HWY_INLINE V Erf(V x) {
  // Fitted up to 3.8, and past 1 by 4.1.
  x = Clip(x, -4.1F, 4.1F);
  const V s = x * x;
  const V p = Polynomial(s, 1.12837915F, 0.186249709F, 0.0523107494F, 0.003615082F, 0.000286509571F, 2.15103937e-06F);
  const V q = Polynomial(s, 1.0F, 0.498392462F, 0.112492012F, 0.0146672816F, 0.00113510328F, 3.92135768e-05F);
  return Clip(x * p / q, -1, 1);
}

namespace detail {

// erfc(a) is denormal from 9.2.
inline constexpr float kErfcReach = 9.38F;

// erfc(a) exp(a^2), fitted on [0, 9.5].
template <class V>
HWY_INLINE V ScaledErfc(V a) {
  return Polynomial(a, 1.0F, 1.23318861F, 0.726146064F, 0.226621135F, 0.0322526127F) /
         Polynomial(a, 1.0F, 2.36156829F, 2.3908821F, 1.31518103F, 0.401704562F, 0.0571654742F);
}

}  // namespace detail

template <class V>
HWY_INLINE V Erfc(V x) {
  const hn::DFromV<V> d;
  const V a = AtMost(hn::Abs(x), Like(x, detail::kErfcReach));
  // Rounding a^2 would cost up to 64 ULP. The square of a's first 12 bits is exact, and the rest is small.
  const V head = hn::And(a, hn::BitCast(d, hn::Set(hn::RebindToUnsigned<decltype(d)>(), 0xfffff000U)));
  V biased;
  const V r = hn::MulAdd(head - a, head + a, detail::ReduceByLn2(hn::Neg(head * head), biased));
  const V tail = hn::MulAdd(detail::ExpSlope(r), r, Like(x, 1)) * detail::ScaledErfc(a) * detail::PowerOfTwo(biased);
  return hn::IfThenElse(x < Like(x, 0), Like(x, 2) - tail, tail);
}

// x (1 + erf(x / sqrt(2))) / 2, to within 3e-7 |x|.
template <class V>
HWY_INLINE V Gelu(V x) {
  const V half = x * Like(x, 0.5F);
  return hn::MulAdd(half, Erf(x * Like(x, 0.707106781F)), half);
}

// x erfc(-x / sqrt(2)) / 2. Rounding the square costs about as much as rounding the quotient does: x^2 ULP.
template <class V>
HWY_INLINE V GeluErfc(V x) {
  const V a = AtMost(hn::Abs(x) * Like(x, 0.707106781F), Like(x, detail::kErfcReach));
  const V tail = detail::ExpInRange(hn::Neg(a * a)) * detail::ScaledErfc(a);
  return x * Like(x, 0.5F) * hn::IfThenElse(x < Like(x, 0), tail, Like(x, 2) - tail);
}

// x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2, to within 3e-7 |x|.
template <class V>
HWY_INLINE V GeluTanh(V x) {
  const V half = x * Like(x, 0.5F);
  return hn::MulAdd(half, Tanh(x * Polynomial(x * x, 0.797884561F, 0.0356774081F)), half);
}

template <class V>
HWY_INLINE V Relu(V x) {
  return AtLeast(x, Like(x, 0));
}

template <class V>
HWY_INLINE V LeakyRelu(V x, V slope) {
  return hn::IfThenElse(x > Like(x, 0), x, x * slope);
}

template <class V>
HWY_INLINE V Elu(V x) {
  return hn::IfThenElse(x < Like(x, 0), Expm1OfNonPositive(x), x);
}

template <class V>
HWY_INLINE V Selu(V x) {
  return hn::IfThenElse(x < Like(x, 0), Expm1OfNonPositive(x) * Like(x, 1.75809934F), x * Like(x, 1.05070099F));
}

template <class V>
HWY_INLINE V Softplus(V x) {
  return Relu(x) + Log1p(ExpOfNonPositive(hn::Neg(hn::Abs(x))));
}

// x relu6(x + 3) / 6, which is exactly x from 3 on.
template <class V>
HWY_INLINE V HardSwish(V x) {
  return x * (Clip(x + Like(x, 3), 0, 6) * Like(x, 1.0F / 6));
}

}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
