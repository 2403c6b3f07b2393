// Products too thin for tiles, as dot products with vectors along the depth.

#include <algorithm>
#include <cstdint>

#include "simd/gemm_kernels.h"

// clang-format off
#include "simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/gemm_dots.cc"
#include <hwy/foreach_target.h>
#include "simd/gemm-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {
namespace {

using Quad = hn::Vec<hn::Full128<float>>;

// Adds up the four-lane blocks of a vector.
template <class D>
HWY_INLINE Quad FoldBlocks(D /*d*/, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return FoldBlocks(half, hn::LowerHalf(half, v) + hn::UpperHalf(half, v));
  }
}

// The sums of four vectors, each taken in the same order.
HWY_INLINE Quad SumsOf(const Floats (&v)[4]) {
  const FloatTag d;
  const auto fold = [&](Floats x, Floats y)
                        RUNNEL_INLINE { return hn::InterleaveLower(d, x, y) + hn::InterleaveUpper(d, x, y); };
  return FoldBlocks(d, fold(fold(v[0], v[2]), fold(v[1], v[3])));
}

// sums[j * kDotRows + i] = the dot product of row first + i of `many` and few + j * few_stride.
template <int kFew>
void DotsWith(const LeftMatrix& many, Range rows, int64_t depth, const float* few, int64_t few_stride, float* sums) {
  const int64_t length = many.runs != nullptr ? many.run_length : depth;
  for (int64_t row = rows.begin; row < rows.end; row += 4, sums += 4) {
    const float* left[4];
    RUNNEL_UNROLL(i, 4) left[i] = many.data + many.rows[std::min(row + i, rows.end - 1)];
    Floats partial[kFew][4];
    RUNNEL_UNROLL(j, kFew) RUNNEL_UNROLL(i, 4) partial[j][i] = Splat(0);
    for (int64_t run = 0; run * length < depth; ++run) {
      const int64_t start = many.runs != nullptr ? many.runs[run] : 0;
      ForEachVector(length, [&](int64_t k, auto lanes) RUNNEL_INLINE {
        Floats right[kFew];
        RUNNEL_UNROLL(j, kFew) right[j] = lanes.Load(few + j * few_stride + run * length + k);
        RUNNEL_UNROLL(i, 4) {
          Floats x = lanes.Load(left[i] + start + k);
          KeepInRegister(x);
          RUNNEL_UNROLL(j, kFew) partial[j][i] = hn::MulAdd(x, right[j], partial[j][i]);
        }
      });
    }
    RUNNEL_UNROLL(j, kFew) hn::StoreU(SumsOf(partial[j]), hn::Full128<float>(), sums + j * kDotRows);
  }
}

void Dots(const LeftMatrix& many, Range rows, int64_t depth, const float* few, int64_t few_stride, int64_t count,
          float* sums) {
  int64_t j = 0;
  for (; j + 2 <= count; j += 2) DotsWith<2>(many, rows, depth, few + j * few_stride, few_stride, sums + j * kDotRows);
  if (j < count) DotsWith<1>(many, rows, depth, few + j * few_stride, few_stride, sums + j * kDotRows);
}

}  // namespace
}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel::simd {

bool FewColumnsSuitDots(int64_t columns, int64_t runs, int64_t run_length) {
  // In cycles for a row, of which a tile takes one for each step of the depth.
  return columns <= kMaxDotColumns &&
         (columns + 1) * (runs * DivideUp(run_length, VectorWidth()) + 3) <= runs * run_length;
}

bool SuitsDots(const Product& p) {
  if (p.b.is_packed || p.b.row_stride != 1 || p.a.step != 1 || p.depth == 0) return false;
  if (p.a.runs != nullptr) return FewColumnsSuitDots(p.columns, p.depth / p.a.run_length, p.a.run_length);
  // A few rows would not repay the packing.
  return FewColumnsSuitDots(p.columns, 1, p.depth) || (p.rows <= 4 && p.depth >= 32 && p.a.rows.offsets == nullptr);
}

void MultiplyByDots(const Product& p, Range rows, Range columns) {
  float sums[kMaxDotColumns * kDotRows];
  const auto store = [&](Range some_rows, Range some_columns, int64_t row_step, int64_t column_step) {
    for (int64_t j = 0; j < some_columns.size(); ++j) {
      const int64_t column = some_columns.begin + j;
      for (int64_t i = 0; i < some_rows.size(); ++i) {
        float& c = p.c[p.c_rows[some_rows.begin + i] + column];
        c = sums[i * row_step + j * column_step] + (p.accumulate ? c : 0);
      }
    }
  };
  // Each piece of the longer side is read from memory once.
  if (p.columns <= kMaxDotColumns) {
    for (int64_t row = rows.begin; row < rows.end; row += kDotRows) {
      const Range piece = {row, std::min(row + kDotRows, rows.end)};
      RUNNEL_DISPATCH(Dots)(p.a, piece, p.depth, p.b.data + columns.begin * p.b.column_stride, p.b.column_stride,
                            columns.size(), sums);
      store(piece, columns, 1, kDotRows);
    }
  } else {
    for (int64_t column = columns.begin; column < columns.end; column += kDotRows) {
      const Range piece = {column, std::min(column + kDotRows, columns.end)};
      RUNNEL_DISPATCH(Dots)({p.b.data, {p.b.column_stride}}, piece, p.depth, p.a.data + p.a.rows[rows.begin],
                            p.a.rows.stride, rows.size(), sums);
      store(rows, piece, kDotRows, 1);
    }
  }
  const int64_t together = p.c_rows.offsets == nullptr ? rows.size() : 1;
  for (int64_t row = rows.begin; row < rows.end; row += together) {
    const int64_t offset = p.c_rows[row] + columns.begin;
    Finish(p.c + offset, p.c_rows.stride, p.c + offset, {p.c_rows.stride}, together, columns.size(),
           p.epilogue.At(offset, columns.begin));
  }
}

}  // namespace runnel::simd
#endif
