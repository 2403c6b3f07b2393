// Giving every empty row of a sparse or ragged tensor one entry. A ragged tensor's row ids serve as indices of rank 1.

#include <algorithm>

#include "ops/sparse/sparse_tensor.h"
#include "ops/with.h"

namespace runnel {
namespace {

void SetFilledShapes(ShapeContext& c, const Shape& indices, int64_t count, std::optional<int64_t> rows) {
  c.input(3, 0);
  Require(rows.value_or(0) >= 0, "the number of rows must not be negative");
  c.set_output(0, indices);
  c.set_output(1, {kUnknownDim});
  c.set_output(2, {rows.value_or(kUnknownDim)});
  c.set_output(3, {count});
}

void SparseFillShape(ShapeContext& c) {
  const SparseSizes sizes = SparseInputSizes(c, 0);
  Require(sizes.rank != 0, "the dense shape must not be empty");
  const std::optional<Dims> shape = c.partial_ints(2);
  const bool rows_known = shape && !shape->empty() && (*shape)[0] != kUnknownInt;
  SetFilledShapes(c, {kUnknownDim, sizes.rank}, sizes.count, rows_known ? std::optional((*shape)[0]) : std::nullopt);
}

void RaggedFillShape(ShapeContext& c) {
  c.input(2, 0);
  SetFilledShapes(c, {kUnknownDim}, MergeDims(c.input(0, 1)[0], c.input(1, 1)[0]), c.int_value(2));
}

void FillEmptyRows(KernelContext& k) {
  const Tensor& indices = k.input(0);
  const int64_t count = indices.dim_size(0);
  const int64_t rank = indices.dims() == 2 ? indices.dim_size(1) : 1;
  const int64_t* coordinates = indices.base<int64_t>();
  const auto is_empty = k.output(2).values<bool>();
  const auto rows = static_cast<int64_t>(is_empty.size());
  int64_t* moved_to = k.output(3).base<int64_t>();

  std::fill(is_empty.begin(), is_empty.end(), true);
  bool ordered = true;
  for (int64_t entry = 0, previous = 0; entry < count; ++entry) {
    const int64_t row = coordinates[entry * rank];
    Require(row >= 0 && row < rows, "entry {} is in row {}, but there are {} rows", entry, row, rows);
    is_empty[row] = false;
    ordered &= row >= previous;
    previous = row;
    moved_to[entry] = entry;
  }
  const int64_t filled = count + std::count(is_empty.begin(), is_empty.end(), true);
  if (ordered && filled == count) {
    k.set_output(0, indices);
    k.set_output(1, k.input(1));
    return;
  }

  // A counting sort by row.
  Positions next(rows + 1, 0);
  for (int64_t entry = 0; entry < count; ++entry) ++next[coordinates[entry * rank] + 1];
  for (int64_t row = 0; row < rows; ++row) next[row + 1] = next[row] + std::max<int64_t>(next[row + 1], 1);
  Positions sources(filled, kNoPosition);
  for (int64_t entry = 0; entry < count; ++entry) {
    moved_to[entry] = next[coordinates[entry * rank]]++;
    sources[moved_to[entry]] = entry;
  }
  TensorShape index_shape = indices.shape();
  index_shape.set_dim(0, filled);
  Tensor& new_indices = k.output(0, index_shape);
  PickRowsInto(indices, sources, new_indices);
  for (int64_t row = 0; row < rows; ++row) {
    if (is_empty[row]) new_indices.base<int64_t>()[next[row] * rank] = row;
  }
  PickRowsInto(k.input(1), sources, k.output(1, {filled}), &k.input(3));
}

void FillGradient(GradientContext& g, std::string_view op) {
  const std::vector<Expr> parts = g.Ops(op, {g.output(3), g.grad(1)});
  g.set(1, parts[0]);
  g.set(3, parts[1]);
}

void FillGradShape(ShapeContext& c) {
  c.input(1, 1);
  c.set_output(0, c.input(0, 1));
  c.set_output(1, TensorShape());
}

void FillEmptyRowsGrad(KernelContext& k) {
  const auto moved_to = k.input(0).values<int64_t>();
  const Tensor& gradient = k.input(1);
  Positions to_default(gradient.NumElements(), 0);
  for (const int64_t position : moved_to) {
    Require(position >= 0 && position < to_default.size(), "{} in reverse_index_map is not in [0, {})", position,
            to_default.size());
    to_default[position] = kNoPosition;
  }
  PickRowsInto(gradient, moved_to, k.output(0));
  SetZero(k.output(1));
  CombineAt(Combiner::kAdd, k.output(1), to_default, gradient);
}

const OpRecord kOps[] = {
    {.name = "SparseFillEmptyRows",
     .shape = SparseFillShape,
     .run = FillEmptyRows,
     .gradient = Paired<FillGradient, "SparseFillEmptyRowsGrad">},
    {.name = "RaggedFillEmptyRows",
     .shape = RaggedFillShape,
     .run = FillEmptyRows,
     .gradient = Paired<FillGradient, "RaggedFillEmptyRowsGrad">},
    {.name = "SparseFillEmptyRowsGrad", .shape = FillGradShape, .run = FillEmptyRowsGrad, .flags = kHalfViaFloat},
    {.name = "RaggedFillEmptyRowsGrad", .shape = FillGradShape, .run = FillEmptyRowsGrad, .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
