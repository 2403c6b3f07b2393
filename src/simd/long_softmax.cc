#include "simd/long_softmax.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/long_softmax.cc"
#include <hwy/foreach_target.h>

#include "simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {
namespace {

float Largest(const float* in, int64_t count) { return FoldRow<MaxOfNumbersFold>(in, count); }

// Also keeps the powers, unless `out` is null.
float SumOfPowers(const float* in, float* out, int64_t count, float largest) {
  return FoldTerms<SumFold>(count, [=](int64_t i, auto vector) RUNNEL_INLINE {
    const Floats power = ExpOfNonPositive(vector.Load(in + i) - Splat(largest));
    if (out != nullptr) vector.Store(power, out + i);
    return power;
  });
}

void Normalize(bool log, const float* in, float* out, int64_t count, float largest, float sum) {
  if (log) {
    return ForEachVector(count, [=, shift = Log(Splat(sum))](int64_t i, auto vector) RUNNEL_INLINE {
      vector.Store(vector.Load(in + i) - Splat(largest) - shift, out + i);
    });
  }
  ForEachVector(count, [=, factor = Splat(1 / sum)](int64_t i, auto vector)
                           RUNNEL_INLINE { vector.Store(vector.Load(out + i) * factor, out + i); });
}

}  // namespace
}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel::simd {
namespace {

constexpr int64_t kPiece = 2048;

int64_t PiecesOf(int64_t length) { return (length + kPiece - 1) / kPiece; }

}  // namespace

// A row has its largest value, its sum, and then the fold of each piece.
int64_t LongSoftmaxScratch(int64_t length) { return 2 + PiecesOf(length); }

void LongSoftmax(bool log, const float* in, float* out, int64_t rows, int64_t length, float* scratch,
                 ThreadPool& pool) {
  const int64_t pieces = PiecesOf(length);
  const int64_t stride = LongSoftmaxScratch(length);
  if (rows > 1 && (rows % pool.threads() == 0 || rows >= int64_t{4} * pool.threads())) {
    // Each row then stays in one core's cache through all three passes.
    return pool.Run(rows, [&](int64_t row, int /*worker*/) {
      LongSoftmax(log, in + row * length, out + row * length, 1, length, scratch + row * stride, ThreadPool::Serial());
    });
  }
  // The passes claim the same cost, so that a piece stays with one thread.
  const auto for_pieces = [&](FunctionRef<void(int64_t at, int64_t count, const float* row, float& fold)> visit) {
    pool.For(rows * pieces, 2 * kPiece, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i % pieces * kPiece;
        float* row = scratch + i / pieces * stride;
        visit(i / pieces * length + first, std::min(kPiece, length - first), row, row[2 + i % pieces]);
      }
    });
  };
  const float* const end = scratch + rows * stride;
  for_pieces([&](int64_t at, int64_t count, const float* /*row*/, float& fold) {
    fold = RUNNEL_DISPATCH(Largest)(in + at, count);
  });
  for (float* row = scratch; row != end; row += stride) row[0] = RUNNEL_DISPATCH(Largest)(row + 2, pieces);
  for_pieces([&](int64_t at, int64_t count, const float* row, float& fold) {
    fold = RUNNEL_DISPATCH(SumOfPowers)(in + at, log ? nullptr : out + at, count, row[0]);
  });
  for (float* row = scratch; row != end; row += stride) row[1] = std::accumulate(row + 2, row + stride, 0.0F);
  for_pieces([&](int64_t at, int64_t count, const float* row, float& /*fold*/) {
    RUNNEL_DISPATCH(Normalize)(log, in + at, out + at, count, row[0], row[1]);
  });
}

}  // namespace runnel::simd
#endif
