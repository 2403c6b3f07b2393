#include "ops/shape_context.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensor_util.h"

namespace runnel {

std::optional<Dims> ShapeContext::partial_ints(int i) {
  if (const Tensor* known = value(i)) {
    // A real value must not pass for the mark of an unknown one. Its neighbour is just as far out of any range.
    Dims values = IntsOf(*known);
    std::replace(values.begin(), values.end(), kUnknownInt, kUnknownInt + 1);
    return values;
  }
  const Shape& shape = input(i);
  if (!shape.IsFullyDefined() || shape.rank() > 1 || shape.num_elements() > 2 * Shape::MaxDimensions())
    return std::nullopt;
  return Dims(shape.num_elements(), kUnknownInt);
}

Span<const HandleShape> ShapeContext::handle(int /*i*/) const { return {}; }
void ShapeContext::set_handle(int /*i*/, std::vector<HandleShape> /*shapes*/) {}

Shape ShapeContext::input(int i, int rank) const {
  const Shape& shape = input(i);
  if (shape.unknown_rank()) return Shape::OfRank(rank);
  Require(shape.rank() == rank, "input {} must have rank {}, but has the shape {}", i, rank, shape);
  return shape;
}

const Shape& ShapeContext::input_at_least(int i, int rank) const {
  const Shape& shape = input(i);
  Require(shape.unknown_rank() || shape.rank() >= rank, "input {} must have rank {} or more, but has the shape {}", i,
          rank, shape);
  return shape;
}

std::optional<int64_t> ShapeContext::int_value(int i) {
  const Tensor* known = value(i);
  return known != nullptr ? std::optional(ScalarInt(*known)) : std::nullopt;
}

std::optional<Dims> ShapeContext::int_values(int i) {
  const Tensor* known = value(i);
  return known != nullptr ? std::optional(IntsOf(*known)) : std::nullopt;
}

Shape ShapeContext::shape_from(int i) {
  Require(input(i).rank() <= 1, "input {} must be a vector of sizes, but has the shape {}", i, input(i));
  std::optional<Dims> sizes = partial_ints(i);
  if (!sizes) return {};
  for (int64_t& size : *sizes) {
    Require(size >= 0 || size == kUnknownInt, "input {} holds the negative size {}", i, size);
    if (size == kUnknownInt) size = kUnknownDim;
  }
  return *sizes;
}

int64_t MergeDims(int64_t a, int64_t b) {
  Require(a == b || a < 0 || b < 0, "the dimensions {} and {} must be equal", a, b);
  return std::max(a, b);
}

int64_t AddDims(int64_t a, int64_t b) { return a < 0 || b < 0 ? kUnknownDim : CheckedAdd(a, b); }

int64_t MulDims(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  return a < 0 || b < 0 ? kUnknownDim : CheckedMul(a, b);
}

Shape MergeShapes(const Shape& a, const Shape& b) {
  if (a == b) return a;
  Shape merged;
  ThrowIfError(a.MergeWith(b, &merged));
  return merged;
}

Shape CommonShape(const Shape& a, const Shape& b) {
  if (a.unknown_rank() || a.rank() != b.rank()) return {};
  Dims dims = a.dim_sizes();
  for (int i = 0; i < a.rank(); ++i) {
    if (a[i] != b[i]) dims[i] = kUnknownDim;
  }
  return dims;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  if (a.unknown_rank() || b.unknown_rank()) return {};
  Dims dims(std::max(a.rank(), b.rank()));
  for (int back = 1; back <= static_cast<int>(dims.size()); ++back) {
    const int64_t x = back <= a.rank() ? a[-back] : 1;
    const int64_t y = back <= b.rank() ? b[-back] : 1;
    Require(x == y || x == 1 || y == 1 || x < 0 || y < 0, "Incompatible shapes: {} vs. {}", a, b);
    dims[dims.size() - back] = x == 1 ? y : y == 1 ? x : std::max(x, y);
  }
  return dims;
}

int NormalizeAxis(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "the axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void UnchangedShape(ShapeContext& c) {
  c.set_output(0, c.input(0));
  if (const Span<const HandleShape> handle = c.handle(0); !handle.empty())
    c.set_handle(0, {handle.begin(), handle.end()});
}

void ScalarShapes(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, TensorShape());
}

void BroadcastShape(ShapeContext& c) { c.set_output(0, BroadcastShapes(c.input(0), c.input(1))); }

void MatchingShape(ShapeContext& c) {
  Shape shape;
  for (int i = 0; i < c.num_inputs(); ++i) shape = MergeShapes(shape, c.input(i));
  c.set_output(0, shape);
}

void NoShapes(ShapeContext& /*c*/) {}

}  // namespace runnel
