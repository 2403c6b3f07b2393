// Slices whose start is moved until they fit, and padding.

#include <algorithm>

#include "ops/array/axes.h"
#include "ops/xla/arrays.h"

namespace runnel::xla {
namespace {

Layout ClampedBox(const TensorShape& whole, const Shape& box, const Tensor& starts) {
  Layout layout = Layout::Of(whole);
  for (int axis = 0; axis < whole.rank(); ++axis)
    layout.Slice(axis, std::clamp<int64_t>(IntAt(starts, axis), 0, whole[axis] - box[axis]));
  return layout;
}

void RequireFit(const ShapeContext& c, const Shape& box, int starts) {
  const Shape& whole = c.input(0);
  const int64_t count = c.input(starts, 1)[0];
  if (whole.unknown_rank()) return;
  Require(count == kUnknownDim || count == whole.rank(), "there are {} start indices for the shape {}", count, whole);
  bool fits = box.unknown_rank() || box.rank() == whole.rank();
  for (int axis = 0; fits && axis < box.rank(); ++axis) fits = whole[axis] == kUnknownDim || box[axis] <= whole[axis];
  Require(fits, "a slice of shape {} does not fit into the shape {}", box, whole);
}

void DynamicSliceShape(ShapeContext& c) {
  c.input(2, 1);
  const Shape box = c.shape_from(2);
  RequireFit(c, box, 1);
  c.set_output(0, box);
}

void DynamicSlice(KernelContext& k) {
  const Tensor& x = k.input(0);
  Tensor& out = k.output(0);
  StridedCopy::Into(x.dtype(), out.shape(), ClampedBox(x.shape(), out.shape(), k.input(1)))
      .Run(k.pool(), out.data(), x.data());
}

void DynamicUpdateSliceShape(ShapeContext& c) {
  RequireFit(c, c.input(1), 2);
  c.set_output(0, c.input(0));
}

void DynamicUpdateSlice(KernelContext& k) {
  const Tensor& update = k.input(1);
  const Layout to = ClampedBox(k.input(0).shape(), update.shape(), k.input(2));
  // The output may be the memory of any input of its shape, and an update of that shape replaces everything.
  Tensor& out = k.output(0);
  if (out.data() != k.input(0).data() && update.NumElements() < out.NumElements()) CopyInput(k);
  if (out.data() == update.data() || update.NumElements() == 0) return;
  StridedCopy(out.dtype(), update.shape().dim_sizes(), to, Layout::Of(update.shape()))
      .Run(k.pool(), out.data(), update.data());
}

void PadShape(ShapeContext& c) {
  c.input(1, 0);
  const Shape& x = c.input(0);
  if (x.unknown_rank()) return;
  const std::optional<Dims> low = CountedInts(c, 2, x.rank(), "padding_low");
  const std::optional<Dims> high = CountedInts(c, 3, x.rank(), "padding_high");
  const std::optional<Dims> interior = CountedInts(c, 4, x.rank(), "padding_interior");
  if (!low || !high || !interior) return c.set_output(0, Shape::OfRank(x.rank()));
  const Spacing spacing = {*low, *high, *interior};
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    dims.push_back(spacing.SizeAlong(axis, x[axis]));
    Require(dims.back() >= 0 || x[axis] == kUnknownDim, "the paddings {} and {} cut more than there is of the shape {}",
            *low, *high, x);
  }
  c.set_output(0, dims);
}

void Pad(KernelContext& k) {
  const Spacing spacing = {IntsOf(k.input(2)), IntsOf(k.input(3)), IntsOf(k.input(4))};
  spacing.Apply(k.pool(), k.input(0), k.input(1), k.output(0));
}

// XLA hides what lies beyond a dimension's dynamic size from every later op, just as if it were cut off.
void DynamicSizeShape(ShapeContext& c) {
  Shape shape = c.input(0);
  const std::optional<int64_t> axis = c.int_value(1);
  const std::optional<int64_t> size = c.int_value(2);
  if (shape.unknown_rank()) return;
  if (!axis) return c.set_output(0, Shape::OfRank(shape.rank()));
  OtherAxes(shape.rank(), {Dims{*axis}});
  Require(!size || (*size >= 0 && (shape[*axis] == kUnknownDim || *size <= shape[*axis])),
          "axis {} of the shape {} cannot have the size {}", *axis, shape, size.value_or(0));
  shape.set_dim(static_cast<int>(*axis), size.value_or(kUnknownDim));
  c.set_output(0, shape);
}

Kernel PrepareDynamicSize(KernelContext& k) {
  return CopyKernel(
      StridedCopy::Into(k.output_type(0), TensorShape::From(k.output_shape(0)), Layout::Of(k.input(0).shape())));
}

const OpRecord kOps[] = {
    {.name = "XlaDynamicSlice", .shape = DynamicSliceShape, .run = DynamicSlice},
    {.name = "XlaDynamicUpdateSlice", .shape = DynamicUpdateSliceShape, .run = DynamicUpdateSlice, .flags = kInPlace},
    {.name = "XlaPad", .shape = PadShape, .run = Pad},
    {.name = "XlaSetDynamicDimensionSize", .shape = DynamicSizeShape, .prepare = PrepareDynamicSize},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::xla
