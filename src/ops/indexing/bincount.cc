// Sorting values into bins, and counting them.

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/array/axes.h"
#include "ops/array/index_output.h"
#include "ops/indexing/rows.h"
#include "ops/op.h"

namespace runnel {
namespace {

// The last two inputs of every counting op are the number of bins and the weights.
int64_t BinCount(ShapeContext& c, const Shape& values) {
  const Shape& weights = c.input(c.num_inputs() - 1);
  Require(weights.num_elements() <= 0 || weights.IsCompatibleWith(values),
          "weights must be empty or have the shape of the values, {}, but have {}", values, weights);
  c.input(c.num_inputs() - 2, 0);
  return DimFromInput(c, c.num_inputs() - 2, "size");
}

// Adds the weight of value i to its bin in row row_of(i) of the output. Values beyond the last bin are dropped.
void CountInto(KernelContext& k, Tensor& out, const Tensor& values, FunctionRef<int64_t(int64_t)> row_of) {
  const int64_t size = out.dim_size(-1);
  Dims bins = IntsOf(values);
  for (size_t i = 0; i < bins.size(); ++i) {
    Require(bins[i] >= 0, "values must not be negative, but one is {}", bins[i]);
    bins[i] = bins[i] < size ? row_of(static_cast<int64_t>(i)) * size + bins[i] : kNoRow;
  }
  SetZero(out);
  const Tensor& weights = k.input(k.num_inputs() - 1);
  const bool binary = k.attrs().BoolOr("binary_output", false);
  if (!binary && weights.NumElements() > 0) return ScatterRows(k.pool(), Combine::kAdd, out, bins, weights, 1);
  ScatterRows(k.pool(), binary ? Combine::kAssign : Combine::kAdd, out, bins, CastTo(Tensor(1.0F), out.dtype()), 1,
              Dims(bins.size()).data());
}

void BincountShape(ShapeContext& c) { c.set_output(0, {BinCount(c, c.input(0))}); }

void DenseBincountShape(ShapeContext& c) {
  const Shape& values = c.input(0);
  const int64_t size = BinCount(c, values);
  Require(values.rank() <= 2, "the input may have at most 2 dimensions, but has shape {}", values);
  if (!values.unknown_rank()) c.set_output(0, values.rank() == 2 ? Shape{values[0], size} : Shape{size});
}

void Bincount(KernelContext& k) {
  const int64_t per_row = k.output(0).dims() == 2 ? k.input(0).dim_size(1) : 0;
  CountInto(k, k.output(0), k.input(0), [&](int64_t i) { return per_row == 0 ? 0 : i / per_row; });
}

void SparseBincountShape(ShapeContext& c) {
  const Shape indices = c.input(0, 2);
  const int64_t size = BinCount(c, {MergeDims(indices[0], c.input(1, 1)[0])});
  const int64_t rank = MergeDims(indices[1], c.input(2, 1)[0]);
  Require(rank != 0, "the sparse tensor must have at least one dimension");
  if (rank != kUnknownDim) c.set_output(0, rank == 1 ? Shape{size} : Shape{c.shape_from(2)[0], size});
}

void SparseBincount(KernelContext& k) {
  const TensorShape dense(IntsOf(k.input(2)));
  NdRows(k.input(0), dense, k.attrs());
  const int64_t* indices = k.input(0).base<int64_t>();
  CountInto(k, k.output(0), k.input(1), [&](int64_t i) { return dense.rank() == 1 ? 0 : indices[i * dense.rank()]; });
}

void RaggedBincountShape(ShapeContext& c) {
  const int64_t splits = c.input(0, 1)[0];
  Require(splits != 0, "splits must not be empty");
  c.set_output(0, {splits == kUnknownDim ? kUnknownDim : splits - 1, BinCount(c, c.input(1))});
}

void RaggedBincount(KernelContext& k) {
  const Span<const int64_t> splits = k.input(0).values<int64_t>();
  Require(
      splits.front() == 0 && splits.back() == k.input(1).NumElements() && std::is_sorted(splits.begin(), splits.end()),
      "splits must rise from 0 to the number of values, {}", k.input(1).NumElements());
  CountInto(k, k.output(0), k.input(1),
            [&](int64_t i) { return std::upper_bound(splits.begin(), splits.end(), i) - splits.begin() - 1; });
}

void HistogramShape(ShapeContext& c) {
  Require(c.input(1).IsCompatibleWith({2}), "value_range must have shape [2], not {}", c.input(1));
  c.input(2, 0);
  const int64_t bins = DimFromInput(c, 2, "nbins");
  Require(bins != 0, "nbins must be positive");
  c.set_output(0, {bins});
}

// Values outside the range count for the bins at its ends.
void HistogramFixedWidth(KernelContext& k) {
  const Tensor values = CastTo(k.input(0), DT_DOUBLE);
  const Tensor range = CastTo(k.input(1), DT_DOUBLE);
  const double low = range.base<double>()[0];
  const double high = range.base<double>()[1];
  Require(low < high, "value_range must rise, but is [{}, {}]", low, high);
  Dims counts(k.output(0).NumElements());
  const auto bins = static_cast<double>(counts.size());
  // Differences are rounded to the type of the values, which decides the bin of a value on an edge.
  const bool single = k.input(0).dtype() == DT_FLOAT;
  const auto above_low = [&](double x) { return single && x - low < 1e38 ? static_cast<float>(x - low) : x - low; };
  const double step = high / bins - low / bins;
  for (const double value : values.values<double>()) {
    Require(!std::isnan(value), "the values must not contain NaN");
    const double bin = above_low(std::max(value, low)) / step;
    ++counts[static_cast<size_t>(bin < bins ? bin : bins - 1)];
  }
  StoreInts(k.output(0), counts.data());
}

Kernel PrepareBucketize(KernelContext& k) {
  const std::vector<float>& edges = k.attrs().Floats("boundaries");
  Require(std::is_sorted(edges.begin(), edges.end()), "the boundaries must be sorted");
  return [edges](KernelContext& k) {
    const Tensor x = k.input(0).dtype() == DT_DOUBLE ? k.input(0) : CastTo(k.input(0), DT_FLOAT);
    int32_t* out = k.output(0).base<int32_t>();
    Dispatch(kFloatTypes, x.dtype(), [&]<class T>() {
      for (const T value : x.values<T>()) {
        *out++ = static_cast<int32_t>(std::upper_bound(edges.begin(), edges.end(), value) - edges.begin());
      }
    });
  };
}

void TreesBucketizeShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) {
    static_cast<void>(c.input(c.num_outputs() + i, 1));
    const Shape& values = c.input_at_least(i, 1);
    Require(!values.IsFullyDefined() || values.num_elements() == values[0],
            "a feature must have one value in each row, but has the shape {}", values);
    c.set_output(i, {values[0]});
  }
}

// Here a boundary is the upper end of its bucket, and the last bucket also takes all that is larger.
void TreesBucketize(KernelContext& k) {
  for (int i = 0; i < k.num_outputs(); ++i) {
    const Span<const float> edges = k.input(k.num_outputs() + i).values<float>();
    const auto* last = edges.empty() ? edges.end() : edges.end() - 1;
    int32_t* out = k.output(i).base<int32_t>();
    for (const float value : k.input(i).values<float>())
      *out++ = static_cast<int32_t>(std::lower_bound(edges.begin(), last, value) - edges.begin());
  }
}

const OpRecord kOps[] = {
    {.name = "Bincount", .shape = BincountShape, .run = Bincount},
    {.name = "DenseBincount", .shape = DenseBincountShape, .run = Bincount},
    {.name = "SparseBincount", .shape = SparseBincountShape, .run = SparseBincount},
    {.name = "RaggedBincount", .shape = RaggedBincountShape, .run = RaggedBincount},
    {.name = "HistogramFixedWidth", .shape = HistogramShape, .run = HistogramFixedWidth},
    {.name = "Bucketize", .shape = UnchangedShape, .prepare = PrepareBucketize},
    {.name = "BoostedTreesBucketize", .shape = TreesBucketizeShape, .run = TreesBucketize},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
