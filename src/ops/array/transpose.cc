// Ops that reorder elements along or between axes.

#include <algorithm>
#include <utility>
#include <vector>

#include "base/stack.h"
#include "ops/array/axes.h"
#include "ops/array/strided_copy.h"
#include "ops/op.h"

namespace runnel {
namespace {

void TransposeShape(ShapeContext& c) {
  const Shape& input = c.input(0);
  const std::optional<Dims> axes = PartialVector(c, 1, input.rank());
  if (!axes) return;
  if (c.value(1) != nullptr) NormalizePermutation(*axes);
  Dims dims = *axes;
  for (int64_t& dim : dims) {
    dim = dim == kUnknownInt ? kUnknownDim : input[NormalizeAxis(dim, static_cast<int>(dims.size()))];
  }
  c.set_output(0, dims);
}

Kernel PrepareTranspose(KernelContext& k) {
  const Tensor& x = k.input(0);
  Kernel transpose = TransposeKernel(x.dtype(), x.shape().dim_sizes(), NormalizePermutation(IntsOf(k.value(1))));
  if (k.op() == "Transpose" || !DataTypeIsComplex(x.dtype())) return transpose;
  return [transpose = std::move(transpose)](KernelContext& k) {
    transpose(k);
    Dispatch(kComplexTypes, k.output_type(0), [&]<class T>() {
      for (T& value : k.output(0).values<T>()) value = std::conj(value);
    });
  };
}

void TransposeGradient(GradientContext& g) {
  const Expr axes = g.input(1);
  const Expr permutation = g.Op("FloorMod", {axes, g.Op("Size", {axes}, {{"out_type", g.type(axes)}})});
  g.set(0, g.Op(g.op(), {g.grad(), g.Op("InvertPermutation", {permutation})}));
}

// A flag for each axis. Reverse has those as they are, and ReverseV2 lists the axes.
Dims ReversedAxes(const Tensor& given, int rank) {
  Dims reversed(rank);
  if (given.dtype() == DT_BOOL) {
    Require(given.NumElements() == rank, "dims must have {} elements, but has {}", rank, given.NumElements());
    std::copy_n(given.base<bool>(), rank, reversed.begin());
    return reversed;
  }
  for (const int64_t axis : IntsOf(given)) {
    Require(reversed[NormalizeAxis(axis, rank)]++ == 0, "axis {} is given more than once", axis);
  }
  return reversed;
}

void ReverseShape(ShapeContext& c) {
  if (c.input(0).rank() > 0) c.input(1, 1);
  UnchangedShape(c);
}

Kernel PrepareReverse(KernelContext& k) {
  const TensorShape& shape = k.input(0).shape();
  Layout source = Layout::Of(shape);
  // TensorFlow does not look at the axes of a scalar or an empty tensor.
  if (shape.rank() > 0 && shape.num_elements() > 0) {
    const Dims reversed = ReversedAxes(k.value(1), shape.rank());
    for (int i = 0; i < shape.rank(); ++i) {
      if (reversed[i] != 0) source.Slice(i, shape[i] - 1, -1);
    }
  }
  return CopyKernel(StridedCopy::Into(k.output_type(0), shape, source));
}

// For ops that undo themselves.
void SelfInverseGradient(GradientContext& g) {
  g.set(0, g.Op(g.op(), {g.grad(), g.input(1)}, g.attrs().Only({"seq_dim", "batch_dim"})));
}

void ReverseSequenceShape(ShapeContext& c) {
  Shape shape = c.input(0);
  const int64_t sequence = c.attrs().Int("seq_dim");
  const int64_t batch = c.attrs().Int("batch_dim");
  const int64_t lengths = c.input(1, 1)[0];
  Require(sequence >= 0 && batch >= 0 && sequence != batch,
          "seq_dim and batch_dim must differ and not be negative, but are {} and {}", sequence, batch);
  if (shape.unknown_rank()) return;
  NormalizeAxis(std::max(sequence, batch), shape.rank());
  shape.set_dim(static_cast<int>(batch), MergeDims(shape[batch], lengths));
  c.set_output(0, shape);
}

void ReverseSequence(KernelContext& k) {
  const Tensor& x = k.input(0);
  Tensor& y = k.output(0);
  const auto sequence = static_cast<int>(k.attrs().Int("seq_dim"));
  const auto batch = static_cast<int>(k.attrs().Int("batch_dim"));
  const Dims lengths = IntsOf(k.input(1));
  const int64_t longest = x.dim_size(sequence);
  Dims box = x.shape().dim_sizes();
  box[batch] = 1;
  for (int64_t i = 0; i < x.dim_size(batch); ++i) {
    const int64_t length = lengths[i];
    Require(length >= 0 && length <= longest, "seq_lengths[{}] = {} is not in [0, {}]", i, length, longest);
    Layout entry = Layout::Of(x.shape()).Slice(batch, i);
    box[sequence] = length;
    StridedCopy(x.dtype(), box, entry, Layout(entry).Slice(sequence, length - 1, -1)).Run(k.pool(), y.data(), x.data());
    box[sequence] = longest - length;
    entry.Slice(sequence, length);
    StridedCopy(x.dtype(), box, entry, entry).Run(k.pool(), y.data(), x.data());
  }
}

void RollShape(ShapeContext& c) {
  c.input_at_least(0, 1);
  Require(c.input(1).rank() <= 1 && c.input(2).rank() <= 1 && c.input(1).IsCompatibleWith(c.input(2)),
          "shift and axis must be scalars or vectors of one shape, but have {} and {}", c.input(1), c.input(2));
  UnchangedShape(c);
}

// Each shifted axis, from `axis` on, cuts the box in two parts that change places.
void RollParts(KernelContext& k, const Dims& shifts, int axis, Dims box, const Layout& to, const Layout& from) {
  RequireStackFor(axis, "dimensions");
  if (axis == static_cast<int>(box.size())) {
    return StridedCopy(k.output_type(0), box, to, from).Run(k.pool(), k.output(0).data(), k.input(0).data());
  }
  const int64_t shift = shifts[axis];
  const int64_t kept = box[axis] - shift;
  box[axis] = kept;
  RollParts(k, shifts, axis + 1, box, Layout(to).Slice(axis, shift), from);
  box[axis] = shift;
  if (shift != 0) RollParts(k, shifts, axis + 1, box, to, Layout(from).Slice(axis, kept));
}

void Roll(KernelContext& k) {
  const TensorShape& shape = k.input(0).shape();
  const Dims amounts = IntsOf(k.input(1));
  const Dims axes = IntsOf(k.input(2));
  Dims shifts(shape.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = NormalizeAxis(axes[i], shape.rank());
    const int64_t size = std::max<int64_t>(shape[axis], 1);
    shifts[axis] = (shifts[axis] + amounts[i] % size + size) % size;
  }
  if (k.output(0).NumElements() > 0) RollParts(k, shifts, 0, shape.dim_sizes(), Layout::Of(shape), Layout::Of(shape));
}

void RollGradient(GradientContext& g) { g.set(0, g.Op("Roll", {g.grad(), -g.input(1), g.input(2)})); }

const OpRecord kOps[] = {
    {.name = "Transpose", .shape = TransposeShape, .prepare = PrepareTranspose, .gradient = TransposeGradient},
    {.name = "ConjugateTranspose", .shape = TransposeShape, .prepare = PrepareTranspose, .gradient = TransposeGradient},
    {.name = "Reverse", .shape = ReverseShape, .prepare = PrepareReverse, .gradient = SelfInverseGradient},
    {.name = "ReverseV2", .shape = ReverseShape, .prepare = PrepareReverse, .gradient = SelfInverseGradient},
    {.name = "ReverseSequence", .shape = ReverseSequenceShape, .run = ReverseSequence, .gradient = SelfInverseGradient},
    {.name = "Roll", .shape = RollShape, .run = Roll, .gradient = RollGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
