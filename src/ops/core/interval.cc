#include "ops/core/interval.h"

#include <algorithm>
#include <utility>

#include "simd/reduce.h"

namespace runnel {

Interval IntervalOf(const float* data, int64_t rows, int64_t row_stride, int64_t columns, int64_t column_stride) {
  if (row_stride == 0) rows = 1;
  if (column_stride == 0) columns = 1;
  if (columns == 1 || row_stride == 1) {
    std::swap(rows, columns);
    std::swap(row_stride, column_stride);
  }
  if (column_stride != 1 && columns > 1) return {};
  Interval all;
  for (int64_t row = 0; row < rows; ++row) {
    Interval own;
    simd::LoopsOf(simd::Fold::kMin).rows(data + row * row_stride, 1, columns, &own.low);
    simd::LoopsOf(simd::Fold::kMax).rows(data + row * row_stride, 1, columns, &own.high);
    all = row == 0 ? own : Hull(all, own);
  }
  return all;
}

Interval Hull(const Interval& a, const Interval& b) {
  return a.is_known() && b.is_known() ? Interval{std::min(a.low, b.low), std::max(a.high, b.high)} : Interval();
}

Interval SumOfProducts(const Interval& a, const Interval& b, int64_t depth) {
  // Twice the exact bound covers the rounding of any sum that is shorter than 2^23.
  const float bound = a.magnitude() * b.magnitude() * static_cast<float>(2 * depth);
  return a.is_finite() && b.is_finite() && std::isfinite(bound) ? Interval{-bound, bound} : Interval();
}

Interval Apply(simd::Unary function, const Interval& x) {
  if (x.is_known() && function == simd::Unary::kTanh) return {-1, 1};
  if (!IsRounding(function)) return {};
  float ends[] = {x.low, x.high};
  simd::LoopOf(function)(ends, ends, ends, 2);
  return {ends[0], ends[1]};
}

Interval Apply(simd::Binary function, const Interval& x, const Interval& y) {
  using enum simd::Binary;
  // Where these hold, the extremes lie at the corners, and so does any NaN.
  const bool adds = function == kAdd || function == kSub;
  const bool scales = function == kMul || (function == kDiv && (y.low > 0 || y.high < 0));
  if (!adds && !(scales && x.is_finite() && y.is_finite())) return {};
  const float xs[] = {x.low, x.low, x.high, x.high};
  const float ys[] = {y.low, y.high, y.low, y.high};
  float corners[4];
  simd::LoopOf(function)(xs, ys, corners, 4);
  return IntervalOf(corners, 1, 0, 4, 1);
}

}  // namespace runnel
