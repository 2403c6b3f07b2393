#include "ops/array/axes.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensor_util.h"

namespace runnel {

int64_t DimProduct(const Shape& shape, int begin, int end) {
  // Only the dimensions of an empty tensor can overflow, and then nothing is indexed with the result.
  int64_t product = 1;
  for (int i = begin; i < std::min(end, shape.rank()); ++i) product *= shape[i];
  return product;
}

bool NextPosition(Dims& position, const Dims& box) {
  for (size_t i = position.size(); i-- > 0;) {
    if (++position[i] < box[i]) return true;
    position[i] = 0;
  }
  return false;
}

Shape RowShape(const Shape& data, const Shape& indices) {
  if (data.unknown_rank() || indices.unknown_rank()) return {};
  Require(data.Sub(0, indices.rank()).IsCompatibleWith(indices),
          "the shape of the data, {}, must start with that of its indices, {}", data, indices);
  return data.Sub(indices.rank());
}

Dims NormalizePermutation(const Dims& axes) {
  Dims permutation = axes;
  Dims seen(axes.size());
  for (int64_t& axis : permutation) {
    axis = NormalizeAxis(axis, static_cast<int>(axes.size()));
    Require(seen[axis]++ == 0, "the permutation {} has axis {} twice", axes, axis);
  }
  return permutation;
}

Dims InversePermutation(const Dims& permutation) {
  Dims inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

Dims Permute(const Dims& values, const Dims& permutation) {
  Dims permuted(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) permuted[i] = values[permutation[i]];
  return permuted;
}

Paddings PaddingsOf(const Tensor& matrix) {
  Require(matrix.dims() == 2 && matrix.dim_size(1) == 2, "paddings must be a matrix with 2 columns, not {}",
          matrix.shape());
  const Dims amounts = IntsOf(matrix);
  Paddings paddings;
  for (size_t i = 0; i < amounts.size(); ++i) {
    Require(amounts[i] >= 0, "paddings must not be negative, but are {}", amounts);
    (i % 2 == 0 ? paddings.before : paddings.after).push_back(amounts[i]);
  }
  return paddings;
}

std::optional<Dims> PartialVector(ShapeContext& c, int i, int64_t length) {
  const int64_t given = c.input(i, 1)[0];
  Require(given == kUnknownDim || length == kUnknownDim || given == length,
          "input {} must have {} elements, but has {}", i, length, given);
  if (std::optional<Dims> values = c.partial_ints(i)) return values;
  length = std::max(length, given);
  if (length == kUnknownDim || length > Shape::MaxDimensions()) return std::nullopt;
  return Dims(length, kUnknownInt);
}

void RequireScalarLike(const ShapeContext& c, int i, std::string_view what) {
  const Shape& shape = c.input(i);
  Require(shape.rank() <= 0 || (shape.rank() == 1 && (shape[0] == 1 || shape[0] == kUnknownDim)),
          "{} must be a scalar, but has shape {}", what, shape);
}

int64_t DimFromInput(ShapeContext& c, int i, std::string_view what) {
  RequireScalarLike(c, i, what);
  const std::optional<int64_t> size = c.int_value(i);
  if (size) Require(*size >= 0, "{} must not be negative, but is {}", what, *size);
  return size.value_or(kUnknownDim);
}

Shape DeclaredShape(const ShapeContext& c, int i) { return c.handle(i).empty() ? Shape() : c.handle(i)[0].shape; }

}  // namespace runnel
