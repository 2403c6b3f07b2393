#include "ops/array/gradient_util.h"

#include <utility>

namespace runnel {
namespace {

// Slices a vector at `position`; `mask` names the StridedSlice attribute that says how.
Expr SliceAt(Expr vector, Expr position, const char* mask) {
  GradientContext& g = *vector.context;
  const Expr at = g.Reshape(g.Cast(position, DT_INT32), g.Ints({1}));
  return g.Op("StridedSlice", {vector, at, at, g.Ints({1})}, {{mask, 1}});
}

}  // namespace

Expr DimOf(Expr x, Expr axis) { return SliceAt(x.context->ShapeOf(x), axis, "shrink_axis_mask"); }
Expr DimOf(Expr x, int64_t axis) { return DimOf(x, x.context->Int(axis)); }
Expr Head(Expr vector, Expr end) { return SliceAt(vector, end, "begin_mask"); }
Expr Tail(Expr vector, Expr begin) { return SliceAt(vector, begin, "end_mask"); }

Expr PackScalars(std::vector<Expr> scalars) {
  GradientContext& g = *scalars[0].context;
  return g.Op("Pack", {std::move(scalars)});
}

Expr JoinVectors(std::vector<Expr> vectors) {
  GradientContext& g = *vectors[0].context;
  return g.Op("ConcatV2", {std::move(vectors), g.Int(0)});
}

Expr Positions(Expr shape) {
  GradientContext& g = *shape.context;
  return g.Reshape(g.Op("Range", {g.Int(0), ProductOf(shape), g.Int(1)}), shape);
}

Expr ProductOf(Expr vector) { return vector.context->Op("Prod", {vector, vector.context->Int(0)}); }

Expr RowsOrZeros(Expr x, Expr indices) {
  GradientContext& g = *x.context;
  return g.Op("GatherNd", {x, g.Op("ExpandDims", {indices, g.Int(-1)})}, {{"bad_indices_policy", "IGNORE"}});
}

Expr SumOf(Expr x) {
  GradientContext& g = *x.context;
  return g.Op("Sum", {g.Reshape(x, g.Ints({-1})), g.Int(0)});
}

}  // namespace runnel
