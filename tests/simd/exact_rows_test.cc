// Softmax of long rows and fake quantisation, on every instruction set, against plain arithmetic.

#include <algorithm>
#include <cmath>
#include <limits>

#include "simd/contraction_support.h"
#include "simd/fake_quant.h"
#include "simd/long_softmax.h"

namespace runnel::simd::test {
namespace {

TEST(LongSoftmax, MatchesDoublesInPlace) {
  ForEachIsa(4, [](Dice& dice) {
    const int64_t rows = dice.Between(1, 4), length = kLongRow + dice.Between(0, 3000);
    Floats scores = dice.Values(rows * length);
    for (float& score : scores) score = 500 + 8 * score;
    // A mask that covers whole pieces.
    std::fill_n(scores.begin(), 5000, -1e9f);
    for (const bool log : {false, true}) {
      Doubles want;
      for (auto row = scores.begin(); row != scores.end(); row += length) {
        double sum = 0;
        for (int64_t i = 0; i < length; ++i) sum += std::exp(row[i] - 500.0);
        for (int64_t i = 0; i < length; ++i)
          want.push_back(log ? std::max(row[i] - 500.0 - std::log(sum), -100.0) : std::exp(row[i] - 500.0) / sum);
      }
      ExpectOnAnyPool(want, log ? 1e-5 : 1e-8, [&](ThreadPool& pool) {
        Floats result = scores, scratch(rows * LongSoftmaxScratch(length));
        LongSoftmax(log, result.data(), result.data(), rows, length, scratch.data(), pool);
        for (float& value : result) value = std::max(value, -100.0f);
        return result;
      });
    }
  });
}

TEST(RoundToLevels, IsExactNextToEveryTie) {
  ForEachIsa(8, [](Dice& dice) {
    const float span = 3 + dice.Values(1)[0], step = span / 255, inverse = 255 / span, unset = 0;
    const auto zero = static_cast<float>(dice.Between(0, 255));
    const Levels<float> levels = {-zero * step, (255 - zero) * step, step, inverse, zero, unset};
    Floats values = {std::numeric_limits<float>::infinity()};
    for (int level = -2; level < 258; ++level) {
      const float tie = (static_cast<float>(level) + 0.5f - zero) * step;
      values.insert(values.end(), {std::nextafter(tie, -9.0f), tie, std::nextafter(tie, 9.0f)});
    }
    for (const bool divides : {false, true}) {
      Floats want, got(values.size());
      for (const float value : values) {
        const float above = std::clamp(value, levels.low, levels.high) - levels.low;
        want.push_back(std::floor((divides ? above / step - zero : std::fma(above, inverse, -zero)) + 0.5f) * step);
      }
      RoundToLevels(levels, divides, values.data(), got.data(), std::ssize(values));
      EXPECT_EQ(got, want) << divides;
      if (divides) continue;
      got = values;
      RoundColumnsToLevels({&levels.low, &levels.high, &step, &inverse, &zero, &unset}, got.data(), got.data(),
                           std::ssize(got), 1);
      EXPECT_EQ(got, want);
    }
  });
}

}  // namespace
}  // namespace runnel::simd::test
