#pragma once

// Axes, permutations and paddings as the array ops read them. Bad ones are INVALID_ARGUMENT.

#include <cstdint>

#include "ops/shape_context.h"

namespace runnel {

// The product of dimensions [begin, end), all of which must be known.
int64_t DimProduct(const Shape& shape, int begin, int end = Shape::MaxDimensions());

// A shape as three dimensions: those before an axis, the axis, and those after it.
struct AxisSplit {
  AxisSplit(const Shape& shape, int axis)
      : outer(DimProduct(shape, 0, axis)), size(shape[axis]), inner(DimProduct(shape, axis + 1)) {}
  int64_t outer;
  int64_t size;
  int64_t inner;
};

// Moves on to the next position along the leading axes of a box, in row-major order; false after the last.
bool NextPosition(Dims& position, const Dims& box);

// What is left of the shape of `data` after that of `indices`, with which it must start.
Shape RowShape(const Shape& data, const Shape& indices);

// The permutation that `axes` spells out, in which negative entries count from the end.
Dims NormalizePermutation(const Dims& axes);
// These two take a valid permutation. Element i of the second's result is values[permutation[i]].
Dims InversePermutation(const Dims& permutation);
Dims Permute(const Dims& values, const Dims& permutation);

struct Paddings {
  Dims before;
  Dims after;
};
// Reads an integer matrix with a row of two amounts, neither negative, for each axis.
Paddings PaddingsOf(const Tensor& matrix);

// For shape rules: the elements of the integer vector at input i, as far as they are known. It has `length` of them
// unless that is kUnknownDim; the result is empty only if nothing tells the length.
std::optional<Dims> PartialVector(ShapeContext& c, int i, int64_t length = kUnknownDim);
// Fails unless input i may be a scalar or, as old graphs have it, a vector of one element.
void RequireScalarLike(const ShapeContext& c, int i, std::string_view what);
// The dimension that the integer at input i gives, which must not be negative.
int64_t DimFromInput(ShapeContext& c, int i, std::string_view what);
// The declared shape of the variable behind resource input i, which is unknown once a graph is built.
Shape DeclaredShape(const ShapeContext& c, int i);

}  // namespace runnel
