// Ops that repeat a tensor.

#include "ops/array/axes.h"
#include "ops/array/strided_copy.h"
#include "ops/indexing/rows.h"
#include "ops/op.h"

namespace runnel {
namespace {

// Each axis becomes two: the repeats, then the tile.
StridedCopy TileCopy(DataType type, const TensorShape& tile, const TensorShape& tiled) {
  const Dims tile_strides = StridesOf(tile);
  const Dims tiled_strides = StridesOf(tiled);
  Dims box;
  Layout to;
  Layout from;
  for (int i = 0; i < tile.rank(); ++i) {
    box.push_back(tile[i] == 0 ? 0 : tiled[i] / tile[i]);
    to.strides.push_back(tiled_strides[i] * tile[i]);
    from.strides.push_back(0);
    box.push_back(tile[i]);
    to.strides.push_back(tiled_strides[i]);
    from.strides.push_back(tile_strides[i]);
  }
  return {type, box, to, from};
}

void TileShape(ShapeContext& c) {
  const Shape& input = c.input(0);
  std::optional<Dims> dims = PartialVector(c, 1, input.rank());
  if (!dims) return;
  const bool known = c.value(1) != nullptr;
  for (size_t i = 0; i < dims->size(); ++i) {
    int64_t& dim = (*dims)[i];
    Require(dim >= 0 || (dim == kUnknownInt && !known), "multiples[{}] must not be negative, but is {}", i, dim);
    dim = MulDims(input[static_cast<int64_t>(i)], dim < 0 ? kUnknownDim : dim);
  }
  c.set_output(0, *dims);
}

Kernel PrepareTile(KernelContext& k) {
  return CopyKernel(TileCopy(k.output_type(0), k.input(0).shape(), TensorShape::From(k.output_shape(0))));
}

void TileGradient(GradientContext& g) {
  const Expr shape = g.ShapeOf(g.input(0));
  const Expr pairs = g.Op("Pack", {std::vector{g.Cast(g.input(1), DT_INT32), shape}}, {{"axis", 1}});
  const Expr repeats = g.Op("Range", {g.Int(0), g.Op("Size", {pairs}), g.Int(2)});
  g.set(0, g.Reshape(g.Op("Sum", {g.Reshape(g.grad(), g.Reshape(pairs, g.Ints({-1}))), repeats}), shape));
}

void TileGradShape(ShapeContext& c) {
  const Shape& input = c.input(0);
  std::optional<Dims> dims = PartialVector(c, 1, input.rank());
  if (!dims) return;
  for (size_t i = 0; i < dims->size(); ++i) {
    int64_t& dim = (*dims)[i];
    const int64_t size = input[static_cast<int64_t>(i)];
    Require(dim > 0 || dim == kUnknownInt, "multiples[{}] must be positive, but is {}", i, dim);
    const bool known = dim != kUnknownInt && size != kUnknownDim;
    Require(!known || size % dim == 0, "multiples[{}] = {} does not divide shape {}", i, dim, input);
    dim = known ? size / dim : kUnknownDim;
  }
  c.set_output(0, *dims);
}

void TileGrad(KernelContext& k) {
  const TensorShape& tiled = k.input(0).shape();
  SumIntoSources(k.pool(), k.output(0), k.input(0), [&](Tensor& spread, const Tensor& sources) {
    TileCopy(DT_INT64, sources.shape(), tiled).Run(k.pool(), spread.data(), sources.data());
  });
}

void BroadcastToShape(ShapeContext& c) {
  const Shape& input = c.input(0);
  Shape output = c.shape_from(1);
  if (output.unknown_rank()) return;
  bool fits = input.rank() <= output.rank();
  for (int back = 1; back <= input.rank() && fits; ++back) {
    const int64_t size = input[-back];
    if (size == 1 || size == kUnknownDim) continue;
    fits = output[-back] == size || output[-back] == kUnknownDim;
    if (fits) output.set_dim(output.rank() - back, size);
  }
  Require(fits, "cannot broadcast a tensor of shape {} to shape {}", input, output);
  c.set_output(0, output);
}

Kernel PrepareBroadcastTo(KernelContext& k) {
  return CopyKernel(StridedCopy::Broadcast(k.output_type(0), TensorShape::From(k.output_shape(0)), k.input(0).shape()));
}

void BroadcastToGradient(GradientContext& g) { g.set(0, g.Unbroadcast(g.grad(), g.input(0))); }

void TileGradGradient(GradientContext& g) { g.set(0, g.Op("Tile", {g.grad(), g.input(1)})); }

const OpRecord kOps[] = {
    {.name = "Tile", .shape = TileShape, .prepare = PrepareTile, .gradient = TileGradient},
    {.name = "TileGrad", .shape = TileGradShape, .run = TileGrad, .gradient = TileGradGradient},
    {.name = "BroadcastTo", .shape = BroadcastToShape, .prepare = PrepareBroadcastTo, .gradient = BroadcastToGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
