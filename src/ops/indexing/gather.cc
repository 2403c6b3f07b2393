// Picking rows of a tensor or a variable by index.

#include <algorithm>

#include "ops/array/axes.h"
#include "ops/array/gradient_util.h"
#include "ops/indexing/rows.h"
#include "ops/op.h"
#include "ops/variable.h"
#include "ops/xla/lenient_indices.h"

namespace runnel {
namespace {

struct GatherAxes {
  // Both ranks must be known. Without an axis, it is the first after the batch dimensions.
  GatherAxes(const Shape& params, const Shape& indices, const Attrs& attrs, std::optional<int64_t> given) {
    const int64_t batch_dims = attrs.IntOr("batch_dims", 0);
    Require(params.rank() >= 1, "params must have at least one dimension");
    Require(batch_dims >= -indices.rank() && batch_dims <= indices.rank(),
            "batch_dims is {}, but the indices have shape {}", batch_dims, indices);
    batch = static_cast<int>(batch_dims < 0 ? batch_dims + indices.rank() : batch_dims);
    axis = NormalizeAxis(given.value_or(batch), params.rank());
    Require(batch <= axis, "batch_dims ({}) must not exceed the axis ({})", batch, axis);
  }

  Shape Output(const Shape& params, const Shape& indices) const {
    Dims dims;
    for (int i = 0; i < axis; ++i) dims.push_back(i < batch ? MergeDims(params[i], indices[i]) : params[i]);
    for (int i = batch; i < indices.rank(); ++i) dims.push_back(indices[i]);
    for (int i = axis + 1; i < params.rank(); ++i) dims.push_back(params[i]);
    return dims;
  }

  GatherSizes Sizes(const Shape& params) const {
    return {DimProduct(params, 0, batch), DimProduct(params, batch, axis), params[axis], DimProduct(params, axis + 1)};
  }

  int batch;
  int axis;
};

// The ops on plain tensors have Tparams, and may gather from a tensor of handles.
bool ReadsVariable(const NodeContext& node) {
  return node.input_type(0) == DT_RESOURCE && !node.attrs().Has("Tparams");
}

Shape ParamsShape(const ShapeContext& c) { return ReadsVariable(c) ? DeclaredShape(c, 0) : c.input(0); }

void ViewParams(const KernelContext& k, FunctionRef<void(const Tensor&)> gather) {
  VariableOf(k.input(0)).View([&](const Tensor& params) {
    Require(params.dtype() == k.output_type(0), "cannot gather {} from a variable of {}", k.output_type(0),
            params.dtype());
    gather(params);
  });
}

Expr ParamsShapeOf(GradientContext& g, DataType type) {
  return ReadsVariable(g) ? g.Op("VariableShape", {g.input(0)}, {{"out_type", type}}) : g.ShapeOf(g.input(0), type);
}

void GatherShape(ShapeContext& c) {
  const Shape params = ParamsShape(c);
  const Shape& indices = c.input(1);
  if (c.num_inputs() == 3) c.input(2, 0);
  if (params.unknown_rank() || indices.unknown_rank()) return;
  const std::optional<int64_t> axis = c.num_inputs() == 3 ? c.int_value(2) : std::nullopt;
  const Shape output = GatherAxes(params, indices, c.attrs(), axis).Output(params, indices);
  c.set_output(0, c.num_inputs() == 3 && !axis ? Shape::OfRank(output.rank()) : output);
}

// The indices, which for a lenient node are moved into range. They take turns to index axes of these sizes.
Tensor IndicesOf(const KernelContext& k, Span<const int64_t> limits) {
  if (!xla::IsLenient(k.attrs())) return k.input(1);
  Dims indices = IntsOf(k.input(1));
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = xla::NearestIndex(indices[i], limits[i % limits.size()]);
  return IntVector(indices, DT_INT64).Reshaped(k.input(1).shape());
}

void GatherInto(KernelContext& k, Tensor& out, const Tensor& params, const GatherSizes& sizes) {
  if (out.NumElements() > 0)
    GatherRows(k.pool(), out, params, CheckedRows(IndicesOf(k, {sizes.limit}), sizes.limit), sizes);
}

Kernel PrepareGather(KernelContext& k) {
  const Shape& params = k.input(0).shape();
  const std::optional<int64_t> axis = k.num_inputs() == 3 ? std::optional(ScalarInt(k.value(2))) : std::nullopt;
  const GatherSizes sizes = GatherAxes(params, k.input(1).shape(), k.attrs(), axis).Sizes(params);
  return [sizes](KernelContext& k) { GatherInto(k, k.output(0), k.input(0), sizes); };
}

void ResourceGather(KernelContext& k) {
  ViewParams(k, [&](const Tensor& params) {
    const Shape& indices = k.input(1).shape();
    const GatherAxes axes(params.shape(), indices, k.attrs(), std::nullopt);
    GatherInto(k, k.output(0, TensorShape::From(axes.Output(params.shape(), indices))), params,
               axes.Sizes(params.shape()));
  });
}

void GatherGradient(GradientContext& g) {
  const Expr shape = ParamsShapeOf(g, DT_INT32);
  const int64_t batch_dims = g.attrs().IntOr("batch_dims", 0);
  const Expr axis = g.num_inputs() == 3 ? g.Cast(g.input(2), DT_INT32) : g.Int(batch_dims);
  const Tensor* known = g.num_inputs() == 3 ? g.value(g.input(2)) : nullptr;
  const bool first_axis = batch_dims == 0 && (g.num_inputs() == 2 || (known != nullptr && ScalarInt(*known) == 0));
  // Numbering the rows up to the axis and gathering those numbers tells where each row of the result came from.
  const Expr positive = first_axis ? g.Int(0) : g.Op("FloorMod", {axis, g.Op("Size", {shape})});
  const Expr rows = Head(shape, first_axis ? g.Int(1) : positive + 1);
  const Expr sources =
      first_axis ? g.input(1) : g.Op("GatherV2", {Positions(rows), g.input(1), positive}, {{"batch_dims", batch_dims}});
  g.set(0, g.Reshape(g.Op("UnsortedSegmentSum", {g.grad(), sources, ProductOf(rows)}), shape));
}

Shape GatheredNd(const Shape& params, const Shape& indices) {
  Require(params.rank() != 0 && indices.rank() != 0,
          "params and indices must be at least vectors, but have shapes {} and {}", params, indices);
  if (params.unknown_rank() || indices[-1] == kUnknownDim) return {};
  Require(indices[-1] <= params.rank(), "indices of length {} are too long for params of shape {}", indices[-1],
          params);
  return indices.Sub(0, -1).Concatenate(params.Sub(static_cast<int>(indices[-1])));
}

void GatherNdShape(ShapeContext& c) { c.set_output(0, GatheredNd(ParamsShape(c), c.input(1))); }

void GatherNdInto(KernelContext& k, Tensor& out, const Tensor& params) {
  const Tensor& indices = k.input(1);
  if (DimProduct(indices.shape(), 0, indices.dims() - 1) == 0) return;
  Require(params.NumElements() > 0, "cannot gather from empty params of shape {}", params.shape());
  const Shape indexed = params.shape().Sub(0, static_cast<int>(indices.dim_size(-1)));
  const Dims rows = NdRows(IndicesOf(k, indexed.dim_sizes()), params.shape(), k.attrs());
  if (std::find(rows.begin(), rows.end(), kNoRow) != rows.end()) SetZero(out);
  GatherRows(k.pool(), out, params, rows,
             {.width = DimProduct(params.shape(), static_cast<int>(indices.dim_size(-1)))});
}

void GatherNd(KernelContext& k) { GatherNdInto(k, k.output(0), k.input(0)); }

void ResourceGatherNd(KernelContext& k) {
  ViewParams(k, [&](const Tensor& params) {
    GatherNdInto(k, k.output(0, TensorShape::From(GatheredNd(params.shape(), k.input(1).shape()))), params);
  });
}

void GatherNdGradient(GradientContext& g) {
  const DataType index = g.type(g.input(1)) == DT_INT64 ? DT_INT64 : DT_INT32;
  g.set(0, g.Op("ScatterNd", {g.Cast(g.input(1), index), g.grad(), ParamsShapeOf(g, index)},
                g.attrs().Only({"bad_indices_policy"})));
}

const OpRecord kOps[] = {
    {.name = "Gather", .shape = GatherShape, .prepare = PrepareGather, .gradient = GatherGradient},
    {.name = "GatherV2", .shape = GatherShape, .prepare = PrepareGather, .gradient = GatherGradient},
    {.name = "ResourceGather",
     .shape = GatherShape,
     .run = ResourceGather,
     .gradient = GatherGradient,
     .flags = kReadOnly},
    {.name = "GatherNd", .shape = GatherNdShape, .run = GatherNd, .gradient = GatherNdGradient},
    {.name = "ResourceGatherNd",
     .shape = GatherNdShape,
     .run = ResourceGatherNd,
     .gradient = GatherNdGradient,
     .flags = kReadOnly},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
