// Elementwise ops and reductions: large and empty tensors, and bad input.

#include <random>

#include "ops/math/like_doubles.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};

// The index into a tensor of `shape` that broadcasting gives to element i of `result`.
int64_t BroadcastIndex(const Dims& shape, const Dims& result, int64_t i) {
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t axis = result.size(); axis-- > 0; i /= result[axis], stride *= shape[axis])
    index += i % result[axis] % shape[axis] * stride;
  return index;
}

// A shape, and two more that have 1 in some of its places.
std::array<Dims, 3> RandomShapes(std::mt19937& bits) {
  std::array<Dims, 3> shapes;
  for (int64_t axis = 0, count = 1, rank = 1 + bits() % 4; axis < rank; ++axis) {
    const int64_t size = 1 + bits() % (count < 400 && bits() % 2 == 0 ? 200 : 5);
    const uint32_t missing = bits() % 3;
    for (uint32_t i = 0; i < 3; ++i) shapes[i].push_back(i > 0 && i == missing ? 1 : size);
    count *= size;
  }
  return shapes;
}

TEST(Elementwise, BroadcastsAnyShapes) {
  std::mt19937 bits(1);
  for (int round = 0; round < 60; ++round) {
    const auto [whole, first, second] = RandomShapes(bits);
    const DataType type = round % 2 == 0 ? DT_FLOAT : DT_INT16;
    const Tensor a = CastTo(Random(DT_INT16, first, 1, -99, 99), DT_DOUBLE);
    const Tensor b = CastTo(Random(DT_INT16, second, 2, -99, 99), DT_DOUBLE);
    Tensor want(DT_DOUBLE, whole);
    for (int64_t i = 0; i < want.NumElements(); ++i) {
      want.base<double>()[i] =
          a.base<double>()[BroadcastIndex(first, whole, i)] - b.base<double>()[BroadcastIndex(second, whole, i)];
    }
    ASSERT_TRUE(Near(RunOp("Sub", {CastTo(a, type), CastTo(b, type)}, {}, kThreaded), CastTo(want, type), 0)) << round;
  }
}

TEST(Reduction, SumsAnyAxes) {
  std::mt19937 bits(2);
  for (int round = 0; round < 60; ++round) {
    const auto [whole, kept, unused] = RandomShapes(bits);
    const Tensor x = Random(DT_FLOAT, whole, 1, 0, 1);
    Dims axes;
    for (int64_t axis = 0; axis < std::ssize(kept); ++axis) {
      if (kept[axis] == 1) axes.push_back(axis);
    }
    Tensor want = Zeros(DT_DOUBLE, kept);
    for (int64_t i = 0; i < x.NumElements(); ++i)
      want.base<double>()[BroadcastIndex(kept, whole, i)] += x.base<float>()[i];
    ASSERT_TRUE(
        Near(RunOp("Sum", {x, IntVector(axes, DT_INT32)}, {{"keep_dims", true}}, kThreaded), CastTo(want, DT_FLOAT)))
        << round;
  }
}

TEST(Reduction, LongSumsStayAccurate) {
  const Tensor x = Random(DT_FLOAT, {1 << 20}, 1, 0, 1);
  ExpectLikeDoubles("Mean", {x, Tensor(0)});
  ExpectLikeDoubles("L2Loss", {x});
  ExpectLikeDoubles("ArgMax", {x.Reshaped({1 << 10, 1 << 10}), Tensor(1)});
}

TEST(Math, EmptyTensors) {
  const Tensor empty(DT_FLOAT, {0, 4, 4, 3});
  EXPECT_EQ(RunOp("Mul", {empty, Vec<float>({1, 2, 3})}).shape(), empty.shape());
  EXPECT_TRUE(Near(RunOp("Prod", {empty, Vec<int32_t>({0, 1, 2})}), Vec<float>({1, 1, 1})));
}

TEST(Math, BadInputIsRefused) {
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  const Tensor x = Random(DT_FLOAT, {1, 4, 4, 1}, 1);
  EXPECT_EQ(CodeOf("Div", {Tensor(1), Tensor(0)}), kInvalid);
  EXPECT_EQ(CodeOf("Sum", {x, Tensor(4)}), kInvalid);
}

}  // namespace
}  // namespace runnel::test
