// The algebra of sizes, against the same sums on numbers.

#include "base/size.h"

#include <random>
#include <vector>

#include "support/testing.h"

namespace runnel::test {
namespace {

TEST(Size, RandomExpressionsKeepTheirValues) {
  std::mt19937 bits(1);
  const auto below = [&](size_t limit) { return static_cast<int64_t>(bits() % limit); };
  for (int round = 0; round < 500; ++round) {
    const int64_t symbols[] = {below(9), below(40), below(3)};
    const auto value_of = [&](int symbol) { return symbols[symbol]; };
    std::vector<std::pair<Size, int64_t>> known = {{-3, -3}, {2, 2}};
    for (int i = 0; i < 3; ++i) known.emplace_back(Size::Symbol(i), symbols[i]);
    for (int i = 0; i < 7; ++i) {
      const auto [a, x] = known[below(known.size())];
      const auto [b, y] = known[below(known.size())];
      const int64_t divisor = 1 + below(6);
      const std::pair<Size, int64_t> results[] = {
          {a + b, x + y},
          {a - b, x - y},
          {a * b, x * y},
          {a.FloorDiv(divisor), (x - (x % divisor + divisor) % divisor) / divisor}};
      const auto& [size, value] = results[below(4)];
      if (!size.IsSimple()) continue;
      ASSERT_EQ(size.Evaluate(value_of), value) << size.ToString();
      ASSERT_TRUE(value >= 0 || !size.IsNeverNegative()) << size.ToString();
      if (const std::optional<Size> quotient = size.ExactDiv(b)) {
        ASSERT_EQ(quotient->Evaluate(value_of) * y, value);
      }
      known.emplace_back(size, value);
    }
  }
}

TEST(Size, TheWaysInWhichNetworksHalveAgree) {
  const Size h = Size::Symbol(0);
  EXPECT_EQ((h - 1).FloorDiv(2) + 1, (h + 1).FloorDiv(2));
  EXPECT_EQ((h * 4).FloorDiv(2), h * 2);
  EXPECT_NE(h.FloorDiv(2) * 2, h);
  EXPECT_EQ((h * Size::Symbol(1) * 6).ExactDiv(h * 3), Size::Symbol(1) * 2);
}

}  // namespace
}  // namespace runnel::test
