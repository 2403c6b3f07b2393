#pragma once

// What XLA's ops share: their dimension numbers, and steps on whole tensors. Faults are INVALID_ARGUMENT.

#include <initializer_list>
#include <string_view>

#include "ops/array/strided_copy.h"
#include "ops/op.h"

namespace runnel::xla {

// The integers of a field of the message in the attribute "dimension_numbers".
Dims NumbersField(const Attrs& attrs, int field);
int64_t NumberField(const Attrs& attrs, int field);

// The axes below `rank` that no list has, rising. Fails if one is listed twice or is out of range.
Dims OtherAxes(int64_t rank, std::initializer_list<Span<const int64_t>> lists);
Dims Joined(std::initializer_list<Span<const int64_t>> lists);
// values[axis] for each of `axes`.
Dims Picked(const Dims& values, Span<const int64_t> axes);

// The `count` integers of input i, if they are known.
std::optional<Dims> CountedInts(ShapeContext& c, int i, int64_t count, std::string_view what);

// A copy of a box of `x`.
Tensor BoxOf(ThreadPool& pool, const Tensor& x, const TensorShape& box, const Layout& from);
// Shares the elements if their order stays.
Tensor Transposed(ThreadPool& pool, const Tensor& x, const Dims& order);
// Where each element of a box lies, in row-major order.
Dims OffsetsOf(const Dims& box, const Dims& strides);

// Margins, of which negative ones cut elements off, and gaps between neighbours.
struct Spacing {
  int64_t SizeAlong(int axis, int64_t size) const;
  // Fills `out`, which has the sizes that this gives for `x`.
  void Apply(ThreadPool& pool, const Tensor& x, const Tensor& filler, Tensor& out) const;

  Dims low;
  Dims high;
  Dims interior;
};

// Windows that slide over a dilated and padded array.
struct Windows {
  // `padding` has a pair for each axis.
  Windows(Dims sizes, Dims strides, const Dims& padding, const Dims& base_dilations, Dims dilations);
  // Whether each element along the axis is a window by itself.
  bool LeaveAlone(int axis) const;
  int64_t Reach(int axis) const;
  int64_t CountAlong(int axis, int64_t size) const;

  Dims sizes;
  Dims strides;
  Dims dilations;
  Spacing spacing;
};

}  // namespace runnel::xla
