// Reductions and softmax over the entries that a sparse tensor has; missing ones take no part.

#include <algorithm>
#include <cmath>

#include "ops/sparse/sparse_tensor.h"

namespace runnel {
namespace {

// For each axis of the result, the input's axis that it keeps, or kNoPosition for one reduced to size 1.
Positions ResultAxes(int64_t rank, const Dims& reduced_axes, bool keep_dims) {
  Positions axes = Iota(rank);
  for (const int64_t axis : reduced_axes) axes[NormalizeAxis(axis, static_cast<int>(rank))] = kNoPosition;
  if (!keep_dims) std::erase(axes, kNoPosition);
  return axes;
}

Dims ResultDims(const Dims& shape, const Positions& axes) {
  Dims dims;
  for (const int64_t axis : axes) dims.push_back(axis == kNoPosition ? 1 : shape[axis]);
  return dims;
}

void DenseResultShape(ShapeContext& c) {
  SparseInputSizes(c, 0);
  const Shape shape = c.shape_from(2);
  const std::optional<Dims> axes = c.int_values(3);
  if (shape.unknown_rank() || !axes) return;
  c.set_output(0, ResultDims(shape.dim_sizes(), ResultAxes(shape.rank(), *axes, c.attrs().Bool("keep_dims"))));
}

void SparseResultShape(ShapeContext& c) {
  SparseInputSizes(c, 0);
  SetSparseOutput(c, {});
}

SparseTensor Reduced(KernelContext& k, Combiner combiner) {
  const SparseTensor input(k, 0);
  input.CheckBounds();
  const Positions axes = ResultAxes(input.rank(), IntsOf(k.input(3)), k.attrs().Bool("keep_dims"));
  Tensor projected(DT_INT64, {input.count(), std::ssize(axes)});
  int64_t* coordinate = projected.base<int64_t>();
  for (int64_t entry = 0; entry < input.count(); ++entry) {
    for (const int64_t axis : axes) *coordinate++ = axis == kNoPosition ? 0 : input.indices[entry][axis];
  }
  return SparseTensor(projected, input.values, ShapeVector(ResultDims(input.shape, axes))).Coalesced(combiner);
}

template <Combiner kCombiner>
void ReduceToSparse(KernelContext& k) {
  Reduced(k, kCombiner).Emit(k);
}

template <Combiner kCombiner>
void ReduceToDense(KernelContext& k) {
  const SparseTensor reduced = Reduced(k, kCombiner);
  Tensor& dense = k.output(0);
  SetZero(dense);
  CombineAt(Combiner::kAdd, dense, reduced.indices.Offsets(StridesOf(dense.shape())), reduced.values);
}

void ReduceSumGradient(GradientContext& g) {
  const Expr shape = g.input(2);
  const Expr rank = g.Op("Size", {shape});
  const Expr axes = g.Op("FloorMod", {g.input(3), rank});
  const Expr ones = g.Op("Fill", {g.ShapeOf(axes), g.Int(1, DT_INT64)});
  const Expr all_axes = g.Op("Range", {g.Int(0), rank, g.Int(1)});
  const Expr kept_shape = g.Op("DynamicStitch", {std::vector{all_axes, axes}, std::vector{shape, ones}});
  g.set(1, g.Op("GatherNd", {g.Reshape(g.grad(), kept_shape), g.Op("Minimum", {g.input(0), kept_shape - 1})}));
}

void SoftmaxShape(ShapeContext& c) {
  const SparseSizes sizes = SparseInputSizes(c, 0);
  Require(sizes.rank == kUnknownDim || sizes.rank >= 2, "the rank must be at least 2, not {}", sizes.rank);
  c.set_output(0, {sizes.count});
}

// The results are in row-major order, whatever the input's.
void SparseSoftmax(KernelContext& k) {
  const SparseTensor input = SparseTensor(k, 0).Sorted();
  Dispatch(kFloatTypes, input.values.dtype(), [&]<class T>() {
    const T* in = input.values.base<T>();
    T* out = k.output(0).base<T>();
    for (int64_t start = 0, end; start < input.count(); start = end) {
      end = input.indices.GroupEnd(start, input.rank() - 1);
      const T largest = *std::max_element(in + start, in + end);
      T sum = 0;
      for (int64_t i = start; i < end; ++i) sum += out[i] = std::exp(in[i] - largest);
      for (int64_t i = start; i < end; ++i) out[i] /= sum;
    }
  });
}

void SoftmaxGradient(GradientContext& g) {
  const Expr indices = g.input(0);
  const Expr shape = g.input(2);
  const Expr sums = g.Op("SparseReduceSum", {indices, g.grad() * g.output(0), shape, g.Int(-1)}, {{"keep_dims", true}});
  g.set(1, g.Op("SparseDenseCwiseAdd", {indices, g.grad(), shape, -sums}) * g.output(0));
}

const OpRecord kOps[] = {
    {.name = "SparseReduceSum",
     .shape = DenseResultShape,
     .run = ReduceToDense<Combiner::kAdd>,
     .gradient = ReduceSumGradient,
     .flags = kHalfViaFloat},
    {.name = "SparseReduceMax",
     .shape = DenseResultShape,
     .run = ReduceToDense<Combiner::kMaximum>,
     .flags = kHalfViaFloat},
    {.name = "SparseReduceSumSparse",
     .shape = SparseResultShape,
     .run = ReduceToSparse<Combiner::kAdd>,
     .flags = kHalfViaFloat},
    {.name = "SparseReduceMaxSparse",
     .shape = SparseResultShape,
     .run = ReduceToSparse<Combiner::kMaximum>,
     .flags = kHalfViaFloat},
    {.name = "SparseSoftmax",
     .shape = SoftmaxShape,
     .run = SparseSoftmax,
     .gradient = SoftmaxGradient,
     .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
