#include <algorithm>
#include <cmath>
#include <set>

#include "support/testing.h"

namespace runnel::test {
namespace {

TEST(Clustering, FindsTheNearestCentres) {
  const Tensor points = Random(DT_FLOAT, {700, 9}, 1);
  const Tensor centers = Random(DT_FLOAT, {40, 9}, 2);
  const auto found = RunOps("NearestNeighbors", {points, centers, Tensor(int64_t{2})}, {}, {.threads = 3});
  for (int point = 0; point < 700; ++point) {
    std::vector<double> distances(40);
    for (int i = 0; i < 40 * 9; ++i)
      distances[i / 9] += std::pow(points.base<float>()[point * 9 + i % 9] - centers.base<float>()[i], 2);
    const double chosen = distances[found[0].base<int64_t>()[2 * point]];
    std::sort(distances.begin(), distances.end());
    ASSERT_NEAR(chosen, distances[0], 1e-4);
    ASSERT_NEAR(found[1].base<float>()[2 * point + 1], distances[1], 1e-4);
  }
}

TEST(Clustering, SamplesEveryPointEvenAmongCopies) {
  const Tensor points = Make<float>({5, 1}, {1, 1, 1, 4, 4});
  const Tensor samples =
      RunOp("KmeansPlusPlusInitialization", {points, Tensor(int64_t{5}), Tensor(int64_t{7}), Tensor(int64_t{-1})});
  EXPECT_EQ(std::multiset<float>(samples.values<float>().begin(), samples.values<float>().end()),
            std::multiset<float>({1, 1, 1, 4, 4}));
}

}  // namespace
}  // namespace runnel::test
