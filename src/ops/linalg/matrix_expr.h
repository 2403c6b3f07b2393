#pragma once

// Matrix algebra for writing gradients. Everything works on the last two dimensions.

#include <cstdint>
#include <utility>

#include "ops/gradient_context.h"

namespace runnel::linalg {

Expr Adjoint(Expr a);
Expr Dot(Expr a, Expr b);
// a^H b and a b^H.
Expr AdjointDot(Expr a, Expr b);
Expr DotAdjoint(Expr a, Expr b);

// Between a vector and the matrix that has it as its diagonal, its only row or its only column.
Expr AsDiagonal(Expr vector);
Expr DiagonalOf(Expr a);
Expr AsRow(Expr vector);
Expr AsColumn(Expr vector);

Expr TriangleOf(Expr a, bool lower);
// The lower triangle with half of the diagonal.
Expr HalfLower(Expr a);
// In the type of `x`.
Expr RealPart(Expr x);

// What lies before and from an int32 scalar position along an axis.
std::pair<Expr, Expr> SplitAt(Expr x, Expr position, int64_t axis);
Expr Join(Expr first, Expr second, int64_t axis);

}  // namespace runnel::linalg
