// Reading and writing slices.

#include <algorithm>

#include "ops/array/axes.h"
#include "ops/array/slice_spec.h"
#include "ops/array/strided_copy.h"
#include "ops/op.h"
#include "ops/variable.h"
#include "ops/xla/lenient_indices.h"

namespace runnel {
namespace {

Layout LayoutOf(const SliceSpec& spec, const TensorShape& whole) {
  Layout layout = Layout::Of(whole);
  for (int i = 0; i < whole.rank(); ++i) layout.Slice(i, spec.begin[i], spec.step[i]);
  return layout;
}

Kernel ReadKernel(const Tensor& input, const SliceSpec& spec) {
  return CopyKernel(StridedCopy::Into(input.dtype(), spec.count, LayoutOf(spec, input.shape())));
}

// The copy that writes a value, broadcast to the slice's shape, into the slice.
StridedCopy WriteCopy(DataType type, const TensorShape& whole, const SliceSpec& spec, const TensorShape& value) {
  // Axes of size 1 are all that the slice's shape and its box differ by, so the others pair up in order.
  const Dims strides = StridesOf(value);
  Layout source = Layout::Repeated(whole.rank());
  int box_axis = whole.rank();
  for (int back = 1; back <= value.rank(); ++back) {
    const int64_t wanted = back <= spec.output.rank() ? spec.output[-back] : 1;
    Require(value[-back] == wanted || value[-back] == 1, "cannot broadcast a value of shape {} to a slice of shape {}",
            value, spec.output);
    if (wanted == 1) continue;
    while (spec.count[--box_axis] == 1) {
    }
    if (value[-back] != 1) source.strides[box_axis] = strides[value.rank() - back];
  }
  return {type, spec.count, LayoutOf(spec, whole), source};
}

// For a lenient node, a slice of a given size is moved until it fits.
Dims SliceBegin(const NodeContext& node, const Shape& input, Dims begin, const Dims& size) {
  if (!xla::IsLenient(node.attrs()) || begin.size() != input.rank() || size.size() != input.rank()) return begin;
  for (int i = 0; i < input.rank(); ++i) {
    if (begin[i] == kUnknownInt || size[i] == -1) continue;
    begin[i] = input[i] < 0 || size[i] < 0 ? kUnknownInt : xla::NearestIndex(begin[i], input[i] - size[i] + 1);
  }
  return begin;
}

void SliceShape(ShapeContext& c) {
  const int64_t rank = MergeDims(c.input(1, 1)[0], c.input(2, 1)[0]);
  const Shape input = rank != kUnknownDim && c.input(0).unknown_rank() ? Shape::OfRank(rank) : c.input(0);
  if (input.unknown_rank()) return;
  const Dims size = *PartialVector(c, 2, input.rank());
  c.set_output(0, ResolveSlice(input, SliceBegin(c, input, *PartialVector(c, 1, input.rank()), size), size).output);
}

Kernel PrepareSlice(KernelContext& k) {
  const Dims size = IntsOf(k.value(2));
  const Dims begin = SliceBegin(k, k.input(0).shape(), IntsOf(k.value(1)), size);
  const SliceSpec spec = ResolveSlice(k.input(0).shape(), begin, size);
  Require(spec.output.IsFullyDefined() && std::count(begin.begin(), begin.end(), kUnknownInt) == 0,
          "begin {} and size {} are outside shape {}", begin, size, k.input(0).shape());
  return ReadKernel(k.input(0), spec);
}

void SliceGradient(GradientContext& g) {
  const Expr before = g.input(1);
  const DataType index = g.type(before);
  const Expr after = g.ShapeOf(g.input(0), index) - g.ShapeOf(g.output(0), index) - before;
  g.set(0, g.Op("Pad", {g.grad(), g.Op("Pack", {std::vector{before, after}}, {{"axis", 1}})}));
}

// The lowest int64 is a fair bound ("from the very start"), and must not be taken for one that is not known.
Dims Bounds(const Tensor& tensor) {
  Dims bounds = IntsOf(tensor);
  std::replace(bounds.begin(), bounds.end(), kUnknownInt, kUnknownInt + 1);
  return bounds;
}

// Every strided op has begin, end and strides as inputs 1 to 3.
Shape StridedShape(ShapeContext& c, const Shape& whole) {
  const int64_t length = MergeDims(MergeDims(c.input(1, 1)[0], c.input(2, 1)[0]), c.input(3, 1)[0]);
  if (whole.unknown_rank()) return {};
  std::optional<Dims> operands[3];
  for (int i = 0; i < 3; ++i) {
    const Tensor* value = c.value(i + 1);
    operands[i] = value != nullptr ? Bounds(*value) : PartialVector(c, i + 1, length);
    if (!operands[i]) return {};
  }
  return ResolveStridedSlice(whole, *operands[0], *operands[1], *operands[2], c.attrs()).output;
}

SliceSpec StridedSpec(const KernelContext& k, const Shape& whole) {
  return ResolveStridedSlice(whole, Bounds(k.input(1)), Bounds(k.input(2)), Bounds(k.input(3)), k.attrs());
}

SliceSpec PreparedSpec(KernelContext& k, const Shape& whole) {
  return ResolveStridedSlice(whole, Bounds(k.value(1)), Bounds(k.value(2)), Bounds(k.value(3)), k.attrs());
}

// Another strided op on the same slice. `last` is its fifth operand, if it has one.
Expr SameSlice(GradientContext& g, std::string_view op, Expr first, std::optional<Expr> last = std::nullopt) {
  std::vector<Operand> operands = {first, g.input(1), g.input(2), g.input(3)};
  if (last) operands.emplace_back(*last);
  return g.Ops(op, operands,
               g.attrs().Only({"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}))[0];
}

void StridedSliceShape(ShapeContext& c) { c.set_output(0, StridedShape(c, c.input(0))); }

Kernel PrepareStridedSlice(KernelContext& k) { return ReadKernel(k.input(0), PreparedSpec(k, k.input(0).shape())); }

void StridedSliceGradient(GradientContext& g) {
  g.set(0, SameSlice(g, "StridedSliceGrad", g.ShapeOf(g.input(0), g.type(g.input(1))), g.grad()));
}

void StridedSliceGradShape(ShapeContext& c) {
  const Shape whole = c.shape_from(0);
  const Shape slice = StridedShape(c, whole);
  Require(slice.IsCompatibleWith(c.input(4)), "dy has shape {}, but the slice has {}", c.input(4), slice);
  c.set_output(0, whole);
}

Kernel PrepareStridedSliceGrad(KernelContext& k) {
  const TensorShape whole = TensorShape::From(k.output_shape(0));
  const SliceSpec spec = PreparedSpec(k, whole);
  return CopyKernel({WriteCopy(k.output_type(0), whole, spec, k.input(4).shape())}, !spec.TakesAll(whole), 4);
}

void StridedSliceGradGradient(GradientContext& g) { g.set(4, SameSlice(g, "StridedSlice", g.grad())); }

void WriteSlice(KernelContext& k, Tensor& whole, const Tensor& value) {
  Require(whole.dtype() == value.dtype(), "cannot assign {} to a slice of {}", value.dtype(), whole.dtype());
  const SliceSpec spec = StridedSpec(k, whole.shape());
  if (spec.output.num_elements() == 0) return;
  WriteCopy(whole.dtype(), whole.shape(), spec, value.shape()).Run(k.pool(), whole.data(), value.data());
}

void StridedSliceAssign(KernelContext& k) {
  VariableOf(k.input(0)).Update([&](Tensor& whole) {
    // A reference variable may be assigned a view of itself.
    const Tensor& value = k.input(4);
    WriteSlice(k, whole, value.SharesBufferWith(whole) ? DeepCopy(value) : value);
  });
  if (k.num_outputs() == 1) k.set_output(0, k.input(0));
}

void TensorStridedSliceUpdate(KernelContext& k) {
  UpdateCopyOfInput(k, [&](Tensor& whole) { WriteSlice(k, whole, k.input(4)); });
}

void TensorStridedSliceUpdateGradient(GradientContext& g) {
  g.set(0, SameSlice(g, "TensorStridedSliceUpdate", g.grad(), g.ZerosLike(g.input(4))));
  g.set(4, g.Unbroadcast(SameSlice(g, "StridedSlice", g.grad()), g.input(4)));
}

const OpRecord kOps[] = {
    {.name = "Slice", .shape = SliceShape, .prepare = PrepareSlice, .gradient = SliceGradient},
    {.name = "StridedSlice",
     .shape = StridedSliceShape,
     .prepare = PrepareStridedSlice,
     .gradient = StridedSliceGradient},
    {.name = "StridedSliceGrad",
     .shape = StridedSliceGradShape,
     .prepare = PrepareStridedSliceGrad,
     .gradient = StridedSliceGradGradient},
    {.name = "StridedSliceAssign", .shape = UnchangedShape, .run = StridedSliceAssign},
    {.name = "ResourceStridedSliceAssign", .shape = NoShapes, .run = StridedSliceAssign},
    {.name = "TensorStridedSliceUpdate",
     .shape = UnchangedShape,
     .run = TensorStridedSliceUpdate,
     .gradient = TensorStridedSliceUpdateGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
