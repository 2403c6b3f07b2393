#include <algorithm>
#include <cmath>
#include <map>

#include "support/testing.h"

namespace runnel::test {
namespace {

// The probability of every labelling, by going through all the paths. The last class is the blank.
std::map<std::vector<int32_t>, double> Labellings(const Tensor& logits) {
  const int64_t classes = logits.dim_size(2);
  const Tensor probabilities = RunOp("Softmax", {logits});
  std::map<std::vector<int32_t>, double> totals;
  for (int64_t path = 0; path < std::pow(classes, logits.dim_size(0)); ++path) {
    std::vector<int32_t> labels;
    double probability = 1;
    for (int64_t step = 0, rest = path, previous = -1; step < logits.dim_size(0); ++step, rest /= classes) {
      const int64_t label = rest % classes;
      probability *= probabilities.base<double>()[step * classes + label];
      if (label != classes - 1 && label != previous) labels.push_back(static_cast<int32_t>(label));
      previous = label;
    }
    totals[labels] += probability;
  }
  return totals;
}

TEST(Ctc, LossSumsOverAllPaths) {
  const Tensor logits = Random(DT_DOUBLE, {5, 1, 3}, 1, -2, 2);
  for (const auto& [labels, probability] : Labellings(logits)) {
    if (labels.empty()) continue;
    Tensor indices = Zeros(DT_INT64, {std::ssize(labels), 2});
    Tensor values(DT_INT32, {std::ssize(labels)});
    for (size_t i = 0; i < labels.size(); ++i) {
      indices.base<int64_t>()[2 * i + 1] = static_cast<int64_t>(i);
      values.base<int32_t>()[i] = labels[i];
    }
    EXPECT_NEAR(RunOp("CTCLoss", {logits, indices, values, Vec<int32_t>({5})}).item<double>(), -std::log(probability),
                1e-9);
  }
}

TEST(Ctc, AWideBeamFindsTheLikeliestLabelling) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Tensor logits = Random(DT_DOUBLE, {5, 1, 3}, seed, -2, 2);
    const auto all = Labellings(logits);
    const auto best =
        std::max_element(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
    const auto found = RunOps("CTCBeamSearchDecoder", {logits, Vec<int32_t>({5})},
                              {{"beam_width", 100}, {"top_paths", 1}, {"merge_repeated", false}});
    EXPECT_EQ(std::vector<int32_t>(found[1].values<int64_t>().begin(), found[1].values<int64_t>().end()), best->first);
    EXPECT_NEAR(found[3].item<double>(), std::log(best->second), 1e-9);
  }
}

}  // namespace
}  // namespace runnel::test
