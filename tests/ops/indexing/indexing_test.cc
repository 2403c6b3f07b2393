// Indexing ops against slow references, on tensors large enough to be vectorised and shared among threads.

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/array/references.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};

TEST(Indexing, Gather) {
  ForTensors([](const Tensor& x, const auto& below) {
    const auto axis = static_cast<int32_t>(below(x.dims()));
    Dims rows(x.dim_size(axis) * 2);
    for (int64_t& row : rows) row = below(x.dim_size(axis));
    TensorShape shape = x.shape();
    shape.set_dim(axis, std::ssize(rows));
    EXPECT_TRUE(
        SameContents(RunOp("GatherV2", {x, Ints(rows), Tensor(axis)}, {}, kThreaded), Remapped(x, shape, [&](Dims at) {
                       at[axis] = rows[at[axis]];
                       return at;
                     })));
  });
}

// Sums must come out in the order of the rows, to the bit, however many threads there are.
TEST(Indexing, SegmentSumsKeepTheirOrder) {
  for (const int64_t width : {1, 7, 67}) {
    const Tensor data = Random(DT_FLOAT, {2000, width}, 1);
    const Tensor ids = Random(DT_INT32, {2000}, 2, 0, 50);
    Tensor want = Zeros(DT_FLOAT, {50, width});
    for (int64_t i = 0; i < data.NumElements(); ++i)
      want.base<float>()[IntAt(ids, i / width) * width + i % width] += data.base<float>()[i];
    EXPECT_TRUE(SameContents(RunOp("UnsortedSegmentSum", {data, ids, Tensor(50)}, {}, kThreaded), want));
    EXPECT_TRUE(
        SameContents(RunOp("ScatterNd", {ids.Reshaped({2000, 1}), data, Ints({50, width})}, {}, kThreaded), want));
  }
}

TEST(Indexing, TopKIsAStableSort) {
  const Tensor x = CastTo(Random(DT_INT32, {6, 3000}, 1, -200, 200), DT_FLOAT);
  for (const int32_t count : {0, 1, 17, 3000}) {
    Dims want;
    for (int64_t row = 0; row < 6; ++row) {
      Dims order(3000);
      std::iota(order.begin(), order.end(), 0);
      const float* values = x.base<float>() + row * 3000;
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return values[a] > values[b]; });
      for (int i = 0; i < count; ++i) want.push_back(order[i]);
    }
    EXPECT_EQ(IntsOf(RunOps("TopKV2", {x, Tensor(count)}, {}, kThreaded)[1]), want);
  }
}

TEST(Indexing, UniqueNumbersValuesAsTheyAppear) {
  const Tensor x = Random(DT_INT64, {20000}, 1, -3000, 3000);
  std::map<int64_t, int64_t> numbers;
  Dims want;
  for (const int64_t value : x.values<int64_t>()) want.push_back(numbers.emplace(value, numbers.size()).first->second);
  const std::vector<Tensor> got = RunOps("Unique", {x});
  EXPECT_EQ(IntsOf(got[1]), want);
  EXPECT_TRUE(SameContents(RunOp("Gather", {got[0], got[1]}), x));
}

TEST(Indexing, CumsumIsUndoneByDifferences) {
  const Tensor x = Random(DT_INT64, {40, 300, 5}, 1, -9, 9);
  const Tensor sums = RunOp("Cumsum", {x, Tensor(1)}, {{"reverse", true}}, kThreaded);
  const Tensor later = Remapped(sums, x.shape(), [](const Dims& at) { return Dims{at[0], at[1] + 1, at[2]}; });
  EXPECT_TRUE(SameContents(RunOp("Sub", {sums, later}), x));
  EXPECT_TRUE(
      SameContents(RunOp("Cumsum", {x, Tensor(1)}, {{"reverse", true}, {"exclusive", true}}, kThreaded), later));
}

TEST(Indexing, RefusesWhatWouldLeaveATensor) {
  const Tensor x = Data(DT_FLOAT, {3, 2});
  const Tensor huge = Vec<int64_t>({INT64_MAX, INT64_MAX});
  const std::vector<std::pair<const char*, std::vector<Argument>>> calls = {
      {"GatherV2", {x, Ints({3}), Tensor(0)}},
      {"GatherV2", {x, Ints({-1}), Tensor(1)}},
      {"GatherV2", {x, Ints({0}), Tensor(2)}},
      {"GatherNd", {x, huge}},
      {"ScatterNd", {huge.Reshaped({1, 2}), Data(DT_FLOAT, {1}), Vec<int64_t>({3, 2})}},
      {"TensorScatterUpdate", {x, Ints({0, 1}).Reshaped({2, 1}), x}},
      {"UnsortedSegmentSum", {x, Ints({0, 1, 2}), Tensor(2)}},
      {"SegmentSum", {x, Ints({0, 2, 1})}},
      {"SparseSegmentSum", {x, Ints({3}), Ints({0})}},
      {"DynamicStitch", {std::vector{Ints({0, -1, 1})}, std::vector{x}}},
      {"TopKV2", {x, Tensor(3)}},
      {"Slice", {x, Vec<int64_t>({1, 1}), huge}},
      {"Tile", {x, huge}},
      {"Pad", {x, Ints({0, -1, 0, 0}).Reshaped({2, 2})}},
      {"Transpose", {x, Ints({1, 1})}},
      {"Reshape", {x, Ints({-1, 4})}},
      {"Bincount", {Ints({-1}), Tensor(2), Data(DT_FLOAT, {0})}},
  };
  for (const auto& [op, inputs] : calls) EXPECT_EQ(CodeOf(op, inputs), StatusCode::kInvalidArgument) << op;
}

}  // namespace
}  // namespace runnel::test
