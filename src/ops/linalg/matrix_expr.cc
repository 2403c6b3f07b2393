#include "ops/linalg/matrix_expr.h"

#include <vector>

#include "ops/array/gradient_util.h"

namespace runnel::linalg {

Expr Adjoint(Expr a) {
  GradientContext& g = *a.context;
  const auto [batch, sides] = SplitAt(g.Op("Range", {g.Int(0), g.Op("Rank", {a}), g.Int(1)}), g.Op("Rank", {a}) - 2, 0);
  return g.Op("ConjugateTranspose", {a, Join(batch, g.Op("ReverseV2", {sides, g.Ints({0})}), 0)});
}

Expr Dot(Expr a, Expr b) { return a.context->Op("BatchMatMulV2", {a, b}); }
Expr AdjointDot(Expr a, Expr b) { return a.context->Op("BatchMatMulV2", {a, b}, {{"adj_x", true}}); }
Expr DotAdjoint(Expr a, Expr b) { return a.context->Op("BatchMatMulV2", {a, b}, {{"adj_y", true}}); }

Expr AsDiagonal(Expr vector) { return vector.context->Op("MatrixDiag", {vector}); }
Expr DiagonalOf(Expr a) { return a.context->Op("MatrixDiagPart", {a}); }
Expr AsRow(Expr vector) { return vector.context->Op("ExpandDims", {vector, vector.context->Int(-2)}); }
Expr AsColumn(Expr vector) { return vector.context->Op("ExpandDims", {vector, vector.context->Int(-1)}); }

Expr TriangleOf(Expr a, bool lower) {
  GradientContext& g = *a.context;
  return g.Op("MatrixBandPart", {a, g.Int(lower ? -1 : 0), g.Int(lower ? 0 : -1)});
}

Expr HalfLower(Expr a) { return a.context->Op("MatrixSetDiag", {TriangleOf(a, true), DiagonalOf(a) * 0.5}); }

Expr RealPart(Expr x) { return DataTypeIsComplex(x.context->type(x)) ? (x + x.context->Conj(x)) * 0.5 : x; }

std::pair<Expr, Expr> SplitAt(Expr x, Expr position, int64_t axis) {
  GradientContext& g = *x.context;
  const std::vector<Expr> parts =
      g.Ops("SplitV", {x, PackScalars({position, g.Int(-1)}), g.Int(axis)}, {{"num_split", 2}});
  return {parts[0], parts[1]};
}

Expr Join(Expr first, Expr second, int64_t axis) {
  return first.context->Op("ConcatV2", {std::vector{first, second}, first.context->Int(axis)});
}

}  // namespace runnel::linalg
