#include "cli/row_mixing.h"

#include <algorithm>
#include <array>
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
// A change of one element, as a share of the largest value at its place in any row.
constexpr Number kElementRounding = 0.01;

// With these, a row that nobody gave might never end, as with a step of 0, or show in a log or a file.
constexpr std::array kOpsForRealRows = {"LoopCond",      "While", "StatelessWhile", "XlaWhile",
                                        "XlaCallModule", "Print", "PrintV2",        "WriteFile"};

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

// Finds what LargestChange misses in a result that is tiny, or whose columns have unlike scales. `again` has the shapes
// of a row of `results`.
bool AnElementChanges(const std::vector<Tensor>& results, int64_t row, const std::vector<Tensor>& again) {
  for (size_t i = 0; i < results.size(); ++i) {
    const int64_t count = again[i].dtype() == DT_STRING ? 0 : CountNumbers(again[i]);
    for (int64_t place = 0; place < count; ++place) {
      const Number change = std::abs(NumberAt(results[i], row * count + place) - NumberAt(again[i], place));
      bool stands_out = change > 0;
      for (int64_t other = 0; stands_out && other < results[i].dim_size(0); ++other) {
        const Number value = NumberAt(results[i], other * count + place);
        stands_out = !std::isfinite(value) || change > kElementRounding * std::abs(value);
      }
      if (stands_out) return true;
    }
  }
  return false;
}

std::vector<Tensor> Repeated(const std::vector<Tensor>& batch, int64_t row, int64_t copies) {
  std::vector<Tensor> one = batch;
  for (Tensor& tensor : one) tensor = tensor.Slice(row, row + 1);
  return JoinRows(std::vector<const std::vector<Tensor>*>(copies, &one));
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

std::vector<Tensor> JoinRows(const std::vector<const std::vector<Tensor>*>& rows) {
  std::vector<Tensor> batch;
  for (const Tensor& first : *rows[0]) {
    const size_t input = batch.size();
    const int64_t count = first.NumElements();
    TensorShape shape = first.shape();
    shape.set_dim(0, std::ssize(rows));
    Tensor& joined = batch.emplace_back(first.dtype(), shape);
    for (int64_t row = 0; row < std::ssize(rows); ++row)
      CopyElements((*rows[row])[input], 0, joined, row * count, count);
  }
  return batch;
}

MixingWatch::MixingWatch(const ModelSummary& model, bool compares_values)
    : compares_values_(compares_values),
      makes_up_a_row_(compares_values && std::ranges::none_of(kOpsForRealRows, [&](const char* op) {
                        return model.op_counts.contains(op);
                      })) {}

bool MixingWatch::Mixes(const Tensors& inputs, const Tensors& results, const Run& run) {
  const int64_t rows = inputs[0].dim_size(0);
  const int64_t batch = batches_++;
  try {
    if (batch > 0) return compares_values_ && Differs(inputs, results, batch % rows, run);
    return Differs(inputs, results, 0, run) || Differs(inputs, results, rows - 1, run) ||
           (makes_up_a_row_ && DiffersBesideItsHalf(inputs, run));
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
  if (rounds_coarsely_ || (change <= kRounding && !AnElementChanges(results, row, alone))) return false;
  // A batch of the same size is rounded in the same way, so what still differs comes from the other rows.
  const Tensors among_copies = among(inputs[0].dim_size(0));
  if (LargestChange(together, among_copies) > kRounding || AnElementChanges(results, row, among_copies)) return true;
  rounds_coarsely_ = change > kRounding;
  return false;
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
