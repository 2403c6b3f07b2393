#include <cstdint>

#include "simd/winograd.h"

// clang-format off
#include "simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/winograd_transforms.cc"
#include <hwy/foreach_target.h>
#include "simd/gemm-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {
namespace {

// The small tile interpolates at 0, ±1 and infinity, and the large at 0, ±kA, ±kB and infinity. Points on both sides
// of 1 lose less accuracy than the textbook's 1 and 2, and the powers of these are exact in a float.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;

HWY_INLINE Floats Plus(Floats sum, float factor, Floats x) { return hn::MulAdd(Splat(factor), x, sum); }
HWY_INLINE Floats Minus(Floats sum, float factor, Floats x) { return hn::NegMulAdd(Splat(factor), x, sum); }

HWY_INLINE void InputLine(const Floats (&d)[4], Floats (&to)[4]) {
  to[0] = d[0] - d[2];
  to[1] = d[1] + d[2];
  to[2] = d[2] - d[1];
  to[3] = d[3] - d[1];
}

HWY_INLINE void FilterLine(const Floats (&g)[3], Floats (&to)[4]) {
  const Floats even = (g[0] + g[2]) * Splat(0.5F);
  to[0] = g[0];
  to[1] = Plus(even, 0.5F, g[1]);
  to[2] = Minus(even, 0.5F, g[1]);
  to[3] = g[2];
}

HWY_INLINE void OutputLine(const Floats (&m)[4], Floats (&to)[2]) {
  to[0] = m[0] + (m[1] + m[2]);
  to[1] = m[3] + (m[1] - m[2]);
}

HWY_INLINE void InputLine(const Floats (&d)[6], Floats (&to)[6]) {
  const Floats even_a = Minus(d[4], kBB, d[2]);
  const Floats odd_a = Minus(d[3], kBB, d[1]);
  const Floats even_b = Minus(d[4], kAA, d[2]);
  const Floats odd_b = Minus(d[3], kAA, d[1]);
  to[0] = Minus(even_a, kAA, Minus(d[2], kBB, d[0]));
  to[1] = Plus(even_a, kA, odd_a);
  to[2] = Minus(even_a, kA, odd_a);
  to[3] = Plus(even_b, kB, odd_b);
  to[4] = Minus(even_b, kB, odd_b);
  to[5] = Minus(Minus(d[5], kBB, d[3]), kAA, odd_a);
}

HWY_INLINE void FilterLine(const Floats (&g)[3], Floats (&to)[6]) {
  constexpr float kOverA = 1 / (2 * kAA * (kAA - kBB));
  constexpr float kOverB = 1 / (2 * kBB * (kBB - kAA));
  const Floats even_a = Plus(g[0], kAA, g[2]);
  const Floats even_b = Plus(g[0], kBB, g[2]);
  to[0] = g[0] * Splat(1 / (kAA * kBB));
  to[1] = Plus(even_a, kA, g[1]) * Splat(kOverA);
  to[2] = Minus(even_a, kA, g[1]) * Splat(kOverA);
  to[3] = Plus(even_b, kB, g[1]) * Splat(kOverB);
  to[4] = Minus(even_b, kB, g[1]) * Splat(kOverB);
  to[5] = g[2];
}

HWY_INLINE void OutputLine(const Floats (&m)[6], Floats (&to)[4]) {
  const Floats even_a = m[1] + m[2];
  const Floats odd_a = m[1] - m[2];
  const Floats even_b = m[3] + m[4];
  const Floats odd_b = m[3] - m[4];
  to[0] = m[0] + even_a + even_b;
  to[1] = Plus(odd_a * Splat(kA), kB, odd_b);
  to[2] = Plus(even_a * Splat(kAA), kBB, even_b);
  to[3] = Plus(Plus(m[5], kA * kAA, odd_a), kB * kBB, odd_b);
}

// Applies a line's transform along the rows of a square and then down its columns. Loads go row by row, and stores
// column by column.
template <int kFrom, int kTo, void (&kLine)(const Floats (&)[kFrom], Floats (&)[kTo]), class Load, class Store>
HWY_INLINE void TransformSquare(const Load& load, const Store& store) {
  Floats half[kTo][kFrom];
  RUNNEL_UNROLL(y, kFrom) {
    Floats line[kFrom];
    Floats result[kTo];
    RUNNEL_UNROLL(x, kFrom) line[x] = load(y, x);
    kLine(line, result);
    RUNNEL_UNROLL(x, kTo) half[x][y] = result[x];
  }
  RUNNEL_UNROLL(x, kTo) {
    Floats result[kTo];
    kLine(half[x], result);
    RUNNEL_UNROLL(y, kTo) store(y, x, result[y]);
  }
}

// Planes are in the order of the stores, so the output's transform meets each square transposed.
template <int kTile>
void TransformInput(const float* const* pixels, int64_t channels, float* planes, int64_t plane_stride) {
  constexpr int kSide = kTile + 2;
  ForEachVector(channels, [&](int64_t c, auto lanes) RUNNEL_INLINE {
    int64_t at = c;
    TransformSquare<kSide, kSide, InputLine>([&](int y, int x)
                                                 RUNNEL_INLINE { return lanes.Load(pixels[y * kSide + x] + c); },
                                             [&](int /*y*/, int /*x*/, Floats v) RUNNEL_INLINE {
                                               StoreAll(v, planes + at);
                                               at = Opaque(at + plane_stride);
                                             });
  });
}

template <int kTile>
void TransformFilter(const float* taps, int64_t tap_stride, int64_t channels, const float* scale, float* planes,
                     int64_t plane_stride) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    const PartVector lanes = {std::min(kLanes, channels - c)};
    const Floats factor = scale != nullptr ? lanes.Load(scale + c) : Splat(1);
    TransformSquare<3, kTile + 2, FilterLine>(
        [&](int y, int x) RUNNEL_INLINE { return lanes.Load(taps + (y * 3 + x) * tap_stride + c) * factor; },
        [&](int y, int x, Floats v) RUNNEL_INLINE { StoreAll(v, planes + (x * (kTile + 2) + y) * plane_stride + c); });
  }
}

template <int kTile>
void TransformOutput(const float* planes, int64_t plane_stride, int64_t channels, const WinogradTile& to) {
  const WinogradTile tile = to;
  for (int64_t c = 0; c < channels; c += kLanes) {
    int64_t at = c;
    const Floats bias = LoadAll(tile.bias + c);
    TransformSquare<kTile + 2, kTile, OutputLine>(
        [&](int /*x*/, int /*y*/) RUNNEL_INLINE {
          const Floats v = LoadAll(planes + at);
          at = Opaque(at + plane_stride);
          return v;
        },
        [&](int x, int y, Floats v) RUNNEL_INLINE {
          StoreAll(Clip(v + bias, tile.min, tile.max), tile.pixels + y * tile.row_stride + x * tile.pixel_stride + c);
        });
  }
}

constexpr WinogradTransforms kSmallTile = {TransformInput<2>, TransformFilter<2>, TransformOutput<2>};
constexpr WinogradTransforms kLargeTile = {TransformInput<4>, TransformFilter<4>, TransformOutput<4>};

}  // namespace
}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel::simd {

const WinogradTransforms& WinogradTransformsFor(int tile) {
  return tile == 2 ? *RUNNEL_DISPATCH(kSmallTile) : *RUNNEL_DISPATCH(kLargeTile);
}

}  // namespace runnel::simd
#endif
