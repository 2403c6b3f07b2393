// Random choices among given things: classes and orders.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "ops/random/sources.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

void MultinomialShape(ShapeContext& c) {
  const Shape logits = c.input(0, 2);
  RequireScalar(c, 1);
  if (c.num_inputs() > 2) MergeShapes(c.input(2), {2});
  const std::optional<int64_t> samples = c.int_value(1);
  Require(samples.value_or(0) >= 0, "num_samples must not be negative, but is {}", samples.value_or(0));
  c.set_output(0, {logits[0], samples.value_or(kUnknownDim)});
}

// The running sums of exp(logit), up to a factor. Logits that are not finite count for nothing.
void CumulativeWeights(Span<const double> logits, std::vector<double>& sums) {
  double largest = std::numeric_limits<double>::lowest();
  for (const double logit : logits) largest = std::isfinite(logit) ? std::max(largest, logit) : largest;
  double total = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (std::isfinite(logits[i])) total += std::exp(logits[i] - largest);
    sums[i] = total;
  }
}

void Multinomial(KernelContext& k) {
  const Tensor logits = CastTo(k.input(0), DT_DOUBLE);
  const int64_t classes = logits.dim_size(1);
  Require(classes > 0, "there must be at least one class");
  Tensor& out = k.output(0);
  if (out.NumElements() == 0) return;
  const int64_t rows = out.dim_size(0);
  const int64_t samples = out.dim_size(1);
  const uint64_t reserved = 2 * rows * ((samples + 3) / 4 * 4);
  RandomStream stream(k.num_inputs() > 2 ? Philox::FromSeedTensor(k.input(2))
                                         : OpenStream(k, Source::kAttrs, reserved));
  Tensor chosen(DT_INT64, out.shape());
  std::vector<double> sums(classes);
  for (int64_t row = 0; row < rows; ++row) {
    CumulativeWeights(logits.values<double>().subspan(row * classes, classes), sums);
    for (int64_t& choice : chosen.values<int64_t>().subspan(row * samples, samples)) {
      choice = std::upper_bound(sums.begin(), sums.end(), stream.Double() * sums.back()) - sums.begin();
    }
  }
  CastElements(chosen, out);
}

void StatelessShuffleShape(ShapeContext& c) {
  CheckKeyInputs(c);
  UnchangedShape(c);
}

void Shuffle(KernelContext& k) {
  const Tensor& value = k.input(0);
  if (value.NumElements() <= 1 || value.dim_size(0) == 1) return k.set_output(0, value);
  const int64_t rows = value.dim_size(0);
  RandomStream stream(k.num_inputs() > 1 ? OpenStream(k, Source::kKey, 0) : ReserveWords(k, rows - 1));
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 0; i + 1 < rows; ++i) std::swap(order[i], order[i + stream.Word() % (rows - i)]);
  const int64_t width = value.NumElements() / rows;
  Tensor& out = k.output(0);
  for (int64_t i = 0; i < rows; ++i) CopyElements(out, i * width, value, order[i] * width, width);
}

const OpRecord kOps[] = {
    {.name = "Multinomial", .shape = MultinomialShape, .run = Multinomial, .gradient = ZeroGradient},
    {.name = "StatelessMultinomial", .shape = MultinomialShape, .run = Multinomial, .gradient = ZeroGradient},
    {.name = "RandomShuffle", .shape = UnchangedShape, .run = Shuffle},
    {.name = "StatelessShuffle", .shape = StatelessShuffleShape, .run = Shuffle, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
