#include <algorithm>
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

// Four points interpolate at 0, ±1 and infinity, and six at 0, ±kA, ±kB and infinity. Points on both sides
// of 1 lose less accuracy than the textbook's 1 and 2, and the powers of these are exact in a float.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;

HWY_INLINE Floats Plus(Floats sum, float factor, Floats x) { return hn::MulAdd(Splat(factor), x, sum); }
HWY_INLINE Floats Minus(Floats sum, float factor, Floats x) { return hn::NegMulAdd(Splat(factor), x, sum); }

HWY_INLINE void InputLine(const Floats (&d)[1], Floats (&to)[1]) { to[0] = d[0]; }
HWY_INLINE void FilterLine(const Floats (&g)[1], Floats (&to)[1]) { to[0] = g[0]; }
HWY_INLINE void OutputLine(const Floats (&m)[1], Floats (&to)[1]) { to[0] = m[0]; }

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

// g[first] + square * g[first + 2] + ...
template <int kTaps>
HWY_INLINE Floats AlternateTaps(const Floats (&g)[kTaps], int first, float square) {
  Floats sum = g[kTaps - 1 - first];
  RUNNEL_UNROLL(i, kTaps / 2 - first) sum = Plus(g[kTaps - 3 - first - 2 * i], square, sum);
  return sum;
}

template <int kTaps>
HWY_INLINE void FilterLine(const Floats (&g)[kTaps], Floats (&to)[6]) {
  constexpr float kOverA = 1 / (2 * kAA * (kAA - kBB));
  constexpr float kOverB = 1 / (2 * kBB * (kBB - kAA));
  const Floats even_a = AlternateTaps(g, 0, kAA);
  const Floats odd_a = AlternateTaps(g, 1, kAA);
  const Floats even_b = AlternateTaps(g, 0, kBB);
  const Floats odd_b = AlternateTaps(g, 1, kBB);
  to[0] = g[0] * Splat(1 / (kAA * kBB));
  to[1] = Plus(even_a, kA, odd_a) * Splat(kOverA);
  to[2] = Minus(even_a, kA, odd_a) * Splat(kOverA);
  to[3] = Plus(even_b, kB, odd_b) * Splat(kOverB);
  to[4] = Minus(even_b, kB, odd_b) * Splat(kOverB);
  to[5] = g[kTaps - 1];
}

template <int kTile>
HWY_INLINE void OutputLine(const Floats (&m)[6], Floats (&to)[kTile]) {
  const Floats even_a = m[1] + m[2];
  const Floats odd_a = m[1] - m[2];
  const Floats even_b = m[3] + m[4];
  const Floats odd_b = m[3] - m[4];
  to[0] = m[0] + even_a + even_b;
  to[1] = Plus(kTile == 2 ? Plus(m[5], kA, odd_a) : odd_a * Splat(kA), kB, odd_b);
  if constexpr (kTile == 4) {
    to[2] = Plus(even_a * Splat(kAA), kBB, even_b);
    to[3] = Plus(Plus(m[5], kA * kAA, odd_a), kB * kBB, odd_b);
  }
}

// Eight points are 0, these with both signs, and infinity. They are too inaccurate to be used along both axes.
constexpr float kWide[] = {0.5F, 1, 2};

HWY_INLINE void InputLine(const Floats (&d)[8], Floats (&to)[8]) {
  to[0] = Plus(d[0] - d[6], 5.25F, d[4] - d[2]);
  RUNNEL_UNROLL(i, 3) {
    const float u = kWide[(i + 1) % 3] * kWide[(i + 1) % 3];
    const float v = kWide[(i + 2) % 3] * kWide[(i + 2) % 3];
    const Floats even = Plus(Minus(d[6], u + v, d[4]), u * v, d[2]);
    const Floats odd = Plus(Minus(d[5], u + v, d[3]), u * v, d[1]);
    to[2 * i + 1] = Plus(even, kWide[i], odd);
    to[2 * i + 2] = Minus(even, kWide[i], odd);
  }
  to[7] = Plus(d[7] - d[1], 5.25F, d[3] - d[5]);
}

template <int kTaps>
HWY_INLINE void FilterLine(const Floats (&g)[kTaps], Floats (&to)[8]) {
  constexpr float kOver[] = {32.0F / 45, -2.0F / 9, 1.0F / 90};
  to[0] = g[0];
  RUNNEL_UNROLL(i, 3) {
    const Floats even = AlternateTaps(g, 0, kWide[i] * kWide[i]);
    const Floats odd = AlternateTaps(g, 1, kWide[i] * kWide[i]);
    to[2 * i + 1] = Plus(even, kWide[i], odd) * Splat(kOver[i]);
    to[2 * i + 2] = Minus(even, kWide[i], odd) * Splat(kOver[i]);
  }
  to[7] = g[kTaps - 1];
}

template <int kTile>
HWY_INLINE void OutputLine(const Floats (&m)[8], Floats (&to)[kTile]) {
  RUNNEL_UNROLL(j, kTile) to[j] = j == 0 ? m[0] : j == kTile - 1 ? m[7] : Splat(0);
  RUNNEL_UNROLL(i, 3) {
    float power = 1;
    RUNNEL_UNROLL(j, kTile) {
      to[j] = Plus(to[j], power, j % 2 == 0 ? m[2 * i + 1] + m[2 * i + 2] : m[2 * i + 1] - m[2 * i + 2]);
      power *= kWide[i];
    }
  }
}

// Applies a line's transform along the rows of a block and then down its columns. Loads go row by row, and stores
// column by column.
template <int kRows, int kColumns, int kNewRows, int kNewColumns, class Line, class Load, class Store>
HWY_INLINE void TransformBlock(const Line& transform, const Load& load, const Store& store) {
  Floats half[kNewColumns][kRows];
  RUNNEL_UNROLL(y, kRows) {
    Floats line[kColumns];
    Floats result[kNewColumns];
    RUNNEL_UNROLL(x, kColumns) line[x] = load(y, x);
    transform(line, result);
    RUNNEL_UNROLL(x, kNewColumns) half[x][y] = result[x];
  }
  RUNNEL_UNROLL(x, kNewColumns) {
    Floats result[kNewRows];
    transform(half[x], result);
    RUNNEL_UNROLL(y, kNewRows) store(y, x, result[y]);
  }
}

// Planes are in the order of the stores, so the output's transform meets each block transposed.
template <int kDown, int kAcross, int kHeight, int kWidth>
void TransformInput(const float* const* pixels, const float* heeded, int64_t channels, float* planes,
                    int64_t plane_stride, TileEnergy& energy) {
  // Two tiles along, since the hardware does not follow so many short streams.
  const auto ahead = static_cast<uintptr_t>(8 * channels * sizeof(float));
  // The four core pixels, and all the pixels in two chains.
  Floats squares[6];
  RUNNEL_UNROLL(i, 6) squares[i] = Splat(0);
  constexpr auto kCoreIndex = [](int i, int window, int points) {
    return i == window - 1 ? 0 : i == points - window ? 1 : -1;
  };
  ForEachVector(channels, [&](int64_t c, auto lanes) RUNNEL_INLINE {
    int64_t at = c;
    const auto load = [&](int y, int x) RUNNEL_INLINE {
      const float* pixel = pixels[y * kAcross + x] + c;
      if (x >= 2 && y >= 2) PrefetchToL2(reinterpret_cast<uintptr_t>(pixel) + ahead);
      const Floats v = lanes.Load(pixel);
      const int down = kCoreIndex(y, kHeight, kDown);
      const int across = kCoreIndex(x, kWidth, kAcross);
      Floats& whole = squares[4 + (x + y) % 2];
      whole = hn::MulAdd(v, v, whole);
      if (down >= 0 && across >= 0)
        squares[2 * down + across] = hn::MulAdd(v * lanes.Load(heeded + c), v, squares[2 * down + across]);
      return v;
    };
    const auto store = [&](int /*y*/, int /*x*/, Floats v) RUNNEL_INLINE {
      StoreAll(v, planes + at);
      at = Opaque(at + plane_stride);
    };
    TransformBlock<kDown, kAcross, kDown, kAcross>(
        [](const auto& from, auto& to) RUNNEL_INLINE { InputLine(from, to); }, load, store);
  });
  energy.whole += SumOf(squares[4] + squares[5]);
  RUNNEL_UNROLL(i, 4) energy.core[i] += SumOf(squares[(kDown > 1 ? i & 2 : 0) + (kAcross > 1 ? i & 1 : 0)]);
}

template <int kHeight, int kWidth, int kDown, int kAcross>
void TransformFilter(const float* taps, int64_t tap_stride, int64_t channels, float* planes, int64_t plane_stride) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    const PartVector lanes = {std::min(kLanes, channels - c)};
    TransformBlock<kHeight, kWidth, kDown, kAcross>(
        [](const auto& from, auto& to) RUNNEL_INLINE { FilterLine(from, to); },
        [&](int y, int x) RUNNEL_INLINE { return lanes.Load(taps + (y * kWidth + x) * tap_stride + c); },
        [&](int y, int x, Floats v) RUNNEL_INLINE { StoreAll(v, planes + (x * kDown + y) * plane_stride + c); });
  }
}

template <int kDown, int kAcross, int kHeight, int kWidth>
void TransformOutput(const float* planes, int64_t plane_stride, int64_t channels, const WinogradTile& to) {
  const WinogradTile tile = to;
  for (int64_t c = 0; c < channels; c += kLanes) {
    int64_t at = c;
    Floats results[kHeight * kWidth][1];
    TransformBlock<kAcross, kDown, kWidth, kHeight>(
        [](const auto& from, auto& into) RUNNEL_INLINE { OutputLine(from, into); },
        [&](int /*x*/, int /*y*/) RUNNEL_INLINE {
          const Floats v = LoadAll(planes + at);
          at = Opaque(at + plane_stride);
          return v;
        },
        [&](int x, int y, Floats v) RUNNEL_INLINE { results[y * kWidth + x][0] = v; });
    ApplySteps(tile.steps.At(c), results);
    RUNNEL_UNROLL(y, kHeight) RUNNEL_UNROLL(x, kWidth) {
      float* pixel = tile.pixels + y * tile.row_stride + x * tile.pixel_stride + c;
      StoreAll(Clip(results[y * kWidth + x][0], tile.min, tile.max), pixel);
      PrefetchToL2(reinterpret_cast<uintptr_t>(pixel) + 8 * tile.pixel_stride * sizeof(float));
    }
  }
}

template <int kHeight, int kWidth, int kTile>
constexpr WinogradTransforms TransformsOf() {
  constexpr int kTileHeight = kHeight > 1 ? kTile : 1;
  constexpr int kTileWidth = kWidth > 1 ? kTile : 1;
  constexpr int kDown = kHeight + kTileHeight - 1;
  constexpr int kAcross = kWidth + kTileWidth - 1;
  return {{kHeight, kTileHeight},
          {kWidth, kTileWidth},
          TransformInput<kDown, kAcross, kHeight, kWidth>,
          TransformFilter<kHeight, kWidth, kDown, kAcross>,
          TransformOutput<kDown, kAcross, kTileHeight, kTileWidth>};
}

constexpr WinogradTransforms kAll[] = {TransformsOf<3, 3, 2>(), TransformsOf<3, 3, 4>(), TransformsOf<5, 5, 2>(),
                                       TransformsOf<1, 3, 4>(), TransformsOf<3, 1, 4>(), TransformsOf<1, 5, 4>(),
                                       TransformsOf<5, 1, 4>(), TransformsOf<1, 7, 2>(), TransformsOf<7, 1, 2>()};

}  // namespace
}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel::simd {

const WinogradTransforms* FindWinogradTransforms(int64_t window_height, int64_t window_width, int tile) {
  for (const WinogradTransforms& transforms : *RUNNEL_DISPATCH(kAll)) {
    if (transforms.height.window == window_height && transforms.width.window == window_width &&
        std::max(transforms.height.tile, transforms.width.tile) == tile) {
      return &transforms;
    }
  }
  return nullptr;
}

}  // namespace runnel::simd
#endif
