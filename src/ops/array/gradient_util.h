#pragma once

// Shape arithmetic that the gradients of array and indexing ops write into the graph. All of it is int32.

#include <cstdint>
#include <vector>

#include "ops/gradient_context.h"

namespace runnel {

// The size of `x` along an integer scalar axis, which may be negative.
Expr DimOf(Expr x, Expr axis);
Expr DimOf(Expr x, int64_t axis);
// The elements of a vector before, and from, a position that may be negative.
Expr Head(Expr vector, Expr end);
Expr Tail(Expr vector, Expr begin);
// Scalars as a vector, and vectors as one.
Expr PackScalars(std::vector<Expr> scalars);
Expr JoinVectors(std::vector<Expr> vectors);
// 0, 1, ... in row-major order under a shape.
Expr Positions(Expr shape);
Expr ProductOf(Expr vector);
// The rows of `x` that `indices` name, with zeros for a negative index.
Expr RowsOrZeros(Expr x, Expr indices);
// The sum of all the elements.
Expr SumOf(Expr x);

}  // namespace runnel
