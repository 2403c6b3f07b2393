// Counting the values in each row of a dense, sparse or ragged tensor, with a sparse result.

#include <algorithm>

#include "ops/ragged/row_splits.h"
#include "ops/sparse/sparse_tensor.h"

namespace runnel {
namespace {

// Counts `values`, of which number i lies in row rows[i]. Without a number of rows the result is a vector.
void Count(KernelContext& k, const Tensor& values, const Positions& rows, std::optional<int64_t> row_count) {
  const Tensor& weights = k.input(k.num_inputs() - 1);
  const bool weighted = weights.NumElements() > 0;
  Require(!weighted || weights.IsSameSize(values), "weights of shape {} do not suit values of shape {}",
          weights.shape(), values.shape());
  const int64_t max_length = k.attrs().Int("maxlength");
  const Dims numbers = IntsOf(values);
  Positions counted;
  Positions coordinates;
  int64_t largest = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    Require(numbers[i] >= 0, "values must not be negative, but one is {}", numbers[i]);
    if (max_length >= 0 && numbers[i] >= max_length) continue;
    counted.push_back(static_cast<int64_t>(i));
    if (row_count) coordinates.push_back(rows[i]);
    coordinates.push_back(numbers[i]);
    largest = std::max(largest, numbers[i]);
  }
  Dims shape = {max_length >= 0 ? max_length : std::max(CheckedAdd(largest, 1), k.attrs().Int("minlength"))};
  if (row_count) shape.insert(0, *row_count);

  const bool binary = k.attrs().Bool("binary_output");
  const Tensor amounts = weighted && !binary
                             ? PickRows(weights.Reshaped({weights.NumElements()}), counted)
                             : CastTo(IntVector(Positions(counted.size(), 1), DT_INT64), weights.dtype());
  const SparseTensor entries(IndexMatrix(coordinates, counted.size(), shape.size()), amounts, ShapeVector(shape));
  entries.Coalesced(binary ? Combiner::kMaximum : Combiner::kAdd).Emit(k);
}

void DenseCountShape(ShapeContext& c) {
  const int rank = c.input_at_least(0, 1).rank();
  Require(rank <= 2, "the values must be a vector or a matrix, not of shape {}", c.input(0));
  SetSparseOutput(c, {.rank = rank});
}

void DenseCount(KernelContext& k) {
  const Tensor& values = k.input(0);
  if (values.dims() == 1) return Count(k, values, {}, std::nullopt);
  Positions rows = Iota(values.NumElements());
  for (int64_t& row : rows) row /= values.dim_size(1);
  Count(k, values, rows, values.dim_size(0));
}

void SparseCountShape(ShapeContext& c) {
  SetSparseOutput(c, {.rank = std::min<int64_t>(SparseInputSizes(c, 0).rank, 2)});
}

void SparseCount(KernelContext& k) {
  const SparseTensor input(k, 0);
  Require(input.rank() > 0, "the dense shape must not be empty");
  input.CheckBounds();
  Dims first_axis(input.rank(), 0);
  first_axis[0] = 1;
  Count(k, input.values, input.indices.Offsets(first_axis),
        input.rank() > 1 ? std::optional(input.shape[0]) : std::nullopt);
}

void RaggedCountShape(ShapeContext& c) {
  c.input(1, 1);
  SetSparseOutput(c, {.rank = 2});
}

void RaggedCount(KernelContext& k) {
  const RowSplits splits(k.input(0));
  splits.Check(k.input(1).NumElements());
  Require(splits.rows() > 0, "there must be at least one row");
  Positions rows;
  for (int64_t row = 0; row < splits.rows(); ++row) rows.resize(splits[row + 1], row);
  Count(k, k.input(1), rows, splits.rows());
}

const OpRecord kOps[] = {
    {.name = "DenseCountSparseOutput", .shape = DenseCountShape, .run = DenseCount},
    {.name = "SparseCountSparseOutput", .shape = SparseCountShape, .run = SparseCount},
    {.name = "RaggedCountSparseOutput", .shape = RaggedCountShape, .run = RaggedCount},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
