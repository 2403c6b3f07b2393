#include "cli/row_mixing.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cli/elements.h"
#include "cli/json.h"

namespace runnel::cli {
namespace {

// Changes, as shares of a result's largest value: above what another order of sums does to floats, and well above what
// it does at a lower precision.
constexpr Number kRounding = 1e-4;
constexpr Number kCoarseRounding = 0.05;
// Of a result that is all but zero.
constexpr Number kNoise = 1e-5;
constexpr Number kUnlike = std::numeric_limits<Number>::infinity();

Number ChangeBetween(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DT_STRING) return Json::Values(a).text() == Json::Values(b).text() ? 0 : kUnlike;
  Number largest = 0;
  Number change = 0;
  for (int64_t i = 0; i < CountNumbers(a); ++i) {
    const Number x = NumberAt(a, i);
    const Number y = NumberAt(b, i);
    if (std::isfinite(x) != std::isfinite(y)) return kUnlike;
    if (!std::isfinite(x)) continue;
    largest = std::max({largest, std::abs(x), std::abs(y)});
    change = std::max(change, std::abs(x - y));
  }
  return change <= kNoise ? 0 : change / largest;
}

bool HaveOneShape(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) { return x.shape() == y.shape(); });
}

Number LargestChange(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  if (!HaveOneShape(a, b)) return kUnlike;
  Number change = 0;
  for (size_t i = 0; i < a.size(); ++i) change = std::max(change, ChangeBetween(a[i], b[i]));
  return change;
}

std::vector<Tensor> Repeated(const std::vector<Tensor>& batch, int64_t row, int64_t copies) {
  std::vector<Tensor> repeated;
  for (const Tensor& from : batch) {
    const int64_t count = from.NumElements() / from.dim_size(0);
    TensorShape shape = from.shape();
    shape.set_dim(0, copies);
    Tensor& to = repeated.emplace_back(from.dtype(), shape);
    for (int64_t copy = 0; copy < copies; ++copy) CopyElements(from, row * count, to, copy * count, count);
  }
  return repeated;
}

}  // namespace

bool HasRows(const std::vector<Tensor>& tensors, int64_t rows) {
  return std::ranges::all_of(tensors,
                             [&](const Tensor& tensor) { return tensor.dims() > 0 && tensor.dim_size(0) == rows; });
}

std::vector<Tensor> RowOf(std::vector<Tensor> tensors, int64_t row) {
  for (Tensor& tensor : tensors) tensor = tensor.SubSlice(row);
  return tensors;
}

bool MixingWatch::Mixes(const Tensors& inputs, const Tensors& results, const Run& run) {
  const int64_t rows = inputs[0].dim_size(0);
  const int64_t batch = batches_++;
  try {
    if (batch > 0) return compares_values_ && Differs(inputs, results, batch % rows, run);
    return Differs(inputs, results, 0, run) || Differs(inputs, results, rows - 1, run) ||
           (compares_values_ && DiffersBesideItsHalf(inputs, run));
  } catch (const StatusError&) {
    return false;  // The model takes only whole batches, or refuses the made-up row.
  }
}

bool MixingWatch::Differs(const Tensors& inputs, const Tensors& results, int64_t row, const Run& run) {
  const auto among = [&](int64_t copies) {
    const Tensors again = run(Repeated(inputs, row, copies));
    return HasRows(again, copies) ? RowOf(again, row % copies) : again;
  };
  const Tensors together = RowOf(results, row);
  const Tensors alone = among(1);
  if (!compares_values_) return !HaveOneShape(together, alone);
  const Number change = LargestChange(together, alone);
  if (change > kCoarseRounding) return true;
  if (change <= kRounding || rounds_coarsely_) return false;
  // A batch of the same size is rounded in the same way, so what still differs comes from the other rows.
  rounds_coarsely_ = LargestChange(together, among(inputs[0].dim_size(0))) <= kRounding;
  return !rounds_coarsely_;
}

bool MixingWatch::DiffersBesideItsHalf(const Tensors& inputs, const Run& run) {
  Tensors pair = Repeated(inputs, 0, 2);
  for (Tensor& input : pair) {
    const bool is_whole = !DataTypeIsFloating(input.dtype()) && !DataTypeIsComplex(input.dtype());
    for (int64_t i = 0; input.dtype() != DT_STRING && i < CountNumbers(input) / 2; ++i) {
      const Number half = NumberAt(input, i) / 2;
      SetNumber(input, i, is_whole ? std::trunc(half) : half);
    }
  }
  const Tensors results = run(pair);
  return !HasRows(results, 2) || Differs(pair, results, 0, run) || Differs(pair, results, 1, run);
}

}  // namespace runnel::cli
