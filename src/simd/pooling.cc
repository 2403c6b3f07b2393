#include "simd/pooling.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/pooling.cc"
#include <hwy/foreach_target.h>

#include "simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {
namespace {

// kCount vectors of one output pixel.
template <Pooling kPooling, int kCount, class Vector>
HWY_INLINE void PoolVectors(const float* in, Span<const int64_t> rows, Extent window, int64_t channels, Vector vector,
                            float* out) {
  constexpr bool kMax = kPooling != Pooling::kAverage;
  constexpr bool kStrict = kPooling == Pooling::kStrictMax;
  using Largest = std::conditional_t<kStrict, MaxFold, MaxOfNumbersFold>;
  constexpr float kLeast = kStrict ? -std::numeric_limits<float>::infinity() : std::numeric_limits<float>::lowest();
  Floats folds[kCount];
  HWY_UNROLL(4)
  for (int v = 0; v < kCount; ++v) folds[v] = Splat(kMax ? kLeast : 0);
  for (const int64_t row : rows) {
    for (int64_t at = row + window.begin * channels; at < row + window.end * channels; at += channels) {
      HWY_UNROLL(4)
      for (int v = 0; v < kCount; ++v) {
        const Floats x = vector.Load(in + at + v * kLanes);
        folds[v] = kMax ? Largest::Join(folds[v], x) : folds[v] + x;
      }
    }
  }
  const Floats size = Splat(static_cast<float>(static_cast<int64_t>(rows.size()) * (window.end - window.begin)));
  HWY_UNROLL(4)
  for (int v = 0; v < kCount; ++v) vector.Store(kMax ? folds[v] : folds[v] / size, out + v * kLanes);
}

template <Pooling kPooling>
void PoolRow(const float* in, Span<const int64_t> rows, Span<const Extent> windows, int64_t channels, float* out) {
  for (const Extent window : windows) {
    int64_t c = 0;
    for (; c + 4 * kLanes <= channels; c += 4 * kLanes) {
      PoolVectors<kPooling, 4>(in + c, rows, window, channels, WholeVector(), out + c);
    }
    if (c + 2 * kLanes <= channels) {
      PoolVectors<kPooling, 2>(in + c, rows, window, channels, WholeVector(), out + c);
      c += 2 * kLanes;
    }
    ForEachVector(channels - c, [&](int64_t i, auto vector) RUNNEL_INLINE {
      PoolVectors<kPooling, 1>(in + c + i, rows, window, channels, vector, out + c + i);
    });
    out += channels;
  }
}

void UnpoolRow(const float* in, Span<const int64_t> rows, Span<const Extent> windows, int64_t channels,
               const float* out_gradient, float* in_gradient) {
  const hn::RebindToSigned<FloatTag> taps;
  for (const Extent window : windows) {
    const int64_t begin = window.begin * channels;
    const int64_t end = window.end * channels;
    ForEachVector(rows.empty() || begin == end ? 0 : channels, [&](int64_t c, auto vector) RUNNEL_INLINE {
      Floats largest = vector.Load(in + rows[0] + begin + c);
      auto winner = hn::Zero(taps);
      int32_t tap = 0;
      for (const int64_t row : rows) {
        for (int64_t at = row + begin + c; at < row + end; at += channels) {
          const Floats x = vector.Load(in + at);
          winner = hn::IfThenElse(hn::RebindMask(taps, largest < x), hn::Set(taps, tap++), winner);
          largest = hn::IfThenElse(largest < x, x, largest);
        }
      }
      const Floats gradient = vector.Load(out_gradient + c);
      tap = 0;
      for (const int64_t row : rows) {
        for (int64_t at = row + begin + c; at < row + end; at += channels) {
          const auto wins = hn::RebindMask(FloatTag(), winner == hn::Set(taps, tap++));
          vector.Store(vector.Load(in_gradient + at) + hn::IfThenElseZero(wins, gradient), in_gradient + at);
        }
      }
    });
    out_gradient += channels;
  }
}

constexpr decltype(&UnpoolRow) kUnpool = UnpoolRow;
constexpr decltype(&PoolRow<Pooling::kMax>) kLoops[] = {PoolRow<Pooling::kMax>, PoolRow<Pooling::kAverage>,
                                                        PoolRow<Pooling::kStrictMax>};

}  // namespace
}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel::simd {

void PoolRow(Pooling pooling, const float* in, Span<const int64_t> rows, Span<const Extent> windows, int64_t channels,
             float* out) {
  (*RUNNEL_DISPATCH(kLoops))[static_cast<int>(pooling)](in, rows, windows, channels, out);
}

void UnpoolRow(const float* in, Span<const int64_t> rows, Span<const Extent> windows, int64_t channels,
               const float* out_gradient, float* in_gradient) {
  (*RUNNEL_DISPATCH(kUnpool))(in, rows, windows, channels, out_gradient, in_gradient);
}

}  // namespace runnel::simd
#endif
