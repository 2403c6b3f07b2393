// Dealing rows out to several tensors, and putting them together again.

#include <algorithm>
#include <vector>

#include "ops/array/axes.h"
#include "ops/array/gradient_util.h"
#include "ops/indexing/rows.h"
#include "ops/op.h"

namespace runnel {
namespace {

void PartitionShape(ShapeContext& c) {
  const Shape shape = Shape{kUnknownDim}.Concatenate(RowShape(c.input(0), c.input(1)));
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, shape);
}

void DynamicPartition(KernelContext& k) {
  const Dims parts = CheckedRows(k.input(1), k.num_outputs(), "partitions");
  std::vector<std::vector<int64_t>> rows(k.num_outputs());
  for (size_t i = 0; i < parts.size(); ++i) rows[parts[i]].push_back(static_cast<int64_t>(i));
  Dims dims = k.output_shape(0).dim_sizes();
  const int64_t width = DimProduct(k.output_shape(0), 1);
  for (int i = 0; i < k.num_outputs(); ++i) {
    dims[0] = static_cast<int64_t>(rows[i].size());
    GatherRows(k.pool(), k.output(i, dims), k.input(0), rows[i], {.width = width});
  }
}

void PartitionGradient(GradientContext& g) {
  const std::vector<Expr> sources =
      g.Ops("DynamicPartition", {Positions(g.ShapeOf(g.input(1))), g.input(1)}, g.attrs().Only({"num_partitions"}));
  std::vector<Expr> gradients;
  for (int i = 0; i < g.num_outputs(); ++i) gradients.push_back(g.grad(i));
  g.set(0, g.Reshape(g.Op("ParallelDynamicStitch", {sources, gradients}), g.ShapeOf(g.input(0))));
}

int64_t RowsNeeded(const Tensor& indices) {
  const Span<const int32_t> values = indices.values<int32_t>();
  return values.empty() ? 0 : int64_t{1} + *std::max_element(values.begin(), values.end());
}

void StitchShape(ShapeContext& c) {
  // A few indices are usually axes, and constant. Many are data, on which a plan should not depend.
  constexpr int64_t kMostInspected = 64;
  const int count = c.num_inputs() / 2;
  Shape row;
  int64_t rows = 0;
  for (int i = 0; i < count; ++i) {
    row = MergeShapes(row, RowShape(c.input(count + i), c.input(i)));
    const Tensor* indices = rows != kUnknownDim && c.input(i).num_elements() <= kMostInspected ? c.value(i) : nullptr;
    rows = indices != nullptr ? std::max(rows, RowsNeeded(*indices)) : kUnknownDim;
  }
  c.set_output(0, Shape{rows}.Concatenate(row));
}

// Later rows replace earlier ones, and those that no index names are zero.
void DynamicStitch(KernelContext& k) {
  const int count = k.num_inputs() / 2;
  Dims dims = k.output_shape(0).dim_sizes();
  dims[0] = 0;
  for (int i = 0; i < count; ++i) dims[0] = std::max(dims[0], RowsNeeded(k.input(i)));
  Tensor& out = k.output(0, dims);
  SetZero(out);
  for (int i = 0; i < count; ++i) {
    ScatterRows(k.pool(), Combine::kAssign, out, CheckedRows(k.input(i), dims[0]), k.input(count + i),
                DimProduct(out.shape(), 1));
  }
}

// Stitching the rows' own numbers tells which were replaced by later ones, and those get zeros.
void StitchGradient(GradientContext& g) {
  const int count = g.num_inputs() / 2;
  std::vector<Expr> indices;
  std::vector<Expr> numbers;
  for (Expr first = g.Int(0); indices.size() < count; first = first + g.Op("Size", {indices.back()})) {
    numbers.push_back(first + Positions(g.ShapeOf(indices.emplace_back(g.input(static_cast<int>(indices.size()))))));
  }
  const Expr winners = g.Op("DynamicStitch", {indices, numbers});
  for (int i = 0; i < count; ++i) {
    const Expr kept = g.Op("Equal", {g.Op("GatherV2", {winners, indices[i], g.Int(0)}), numbers[i]});
    g.set(count + i, RowsOrZeros(g.grad(), g.Op("SelectV2", {kept, indices[i], g.Int(-1)})));
  }
}

const OpRecord kOps[] = {
    {.name = "DynamicPartition", .shape = PartitionShape, .run = DynamicPartition, .gradient = PartitionGradient},
    {.name = "DynamicStitch", .shape = StitchShape, .run = DynamicStitch, .gradient = StitchGradient},
    {.name = "ParallelDynamicStitch", .shape = StitchShape, .run = DynamicStitch, .gradient = StitchGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
