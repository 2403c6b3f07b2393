// Array and indexing ops against slow references, on tensors large enough to be vectorised and shared among threads.

#include <map>
#include <numeric>
#include <random>

#include "ops/array/axes.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};
// One of each size of element, and one that is not plain bytes.
constexpr DataType kTypes[] = {DT_UINT8, DT_INT16, DT_FLOAT, DT_INT64, DT_COMPLEX128, DT_STRING};

Tensor Data(DataType type, const TensorShape& shape, uint64_t seed = 1) {
  if (type != DT_STRING) return Random(type, shape, seed, 0, 100);
  Tensor texts(DT_STRING, shape);
  for (int64_t i = 0; i < texts.NumElements(); ++i)
    texts.base<tstring>()[i] = std::string(i % 40, 'x') + std::to_string(i + seed);
  return texts;
}

Tensor Ints(const Dims& values) { return IntVector(values, DT_INT32); }

// The tensor whose element at each position is that of `x` at the position which `source` turns it into, or zero where
// that lies outside.
Tensor Remapped(const Tensor& x, const TensorShape& shape, const std::function<Dims(const Dims&)>& source) {
  Tensor result = Zeros(x.dtype(), shape);
  Dims position(shape.rank());
  for (int64_t i = 0; i < result.NumElements(); ++i, NextPosition(position, shape.dim_sizes())) {
    const Dims from = source(position);
    int64_t offset = 0;
    bool inside = true;
    for (int axis = 0; axis < x.dims(); ++axis) {
      inside = inside && from[axis] >= 0 && from[axis] < x.dim_size(axis);
      offset = offset * x.dim_size(axis) + from[axis];
    }
    if (inside) CopyElements(result, i, x, offset, 1);
  }
  return result;
}

// Calls `test` with seeded random tensors of every type, of which some are empty and some large.
void ForTensors(const std::function<void(const Tensor&, const std::function<int64_t(int64_t)>& below)>& test) {
  std::mt19937 random(7);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int round = 0; round < 36; ++round) {
    Dims dims(1 + below(4));
    for (int64_t& dim : dims) dim = round % 7 == 0 ? below(3) : 1 + below(5);
    if (round % 5 == 0) dims[below(std::ssize(dims))] = 700;
    const Tensor x = Data(kTypes[round % std::size(kTypes)], dims);
    SCOPED_TRACE(x.DeviceSafeDebugString());
    test(x, below);
  }
}

TEST(Array, Transpose) {
  ForTensors([](const Tensor& x, const auto& below) {
    Dims order(x.dims());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t& axis : order) std::swap(axis, order[below(x.dims())]);
    const Tensor want = Remapped(x, Permute(x.shape().dim_sizes(), order),
                                 [&](const Dims& at) { return Permute(at, InversePermutation(order)); });
    EXPECT_TRUE(SameContents(RunOp("Transpose", {x, Ints(order)}, {}, kThreaded), want));
  });
}

TEST(Array, StridedSlice) {
  ForTensors([](const Tensor& x, const auto& below) {
    if (x.NumElements() == 0) return;
    Dims begin;
    Dims steps;
    Dims sizes;
    for (const int64_t size : x.shape().dim_sizes()) {
      begin.push_back(below(size));
      steps.push_back(Dims{1, 1, 2, -1, -3}[below(5)]);
      sizes.push_back((steps.back() > 0 ? size - 1 - begin.back() : begin.back()) / std::abs(steps.back()) + 1);
    }
    const Tensor want = Remapped(x, sizes, [&](Dims at) {
      for (int i = 0; i < x.dims(); ++i) at[i] = begin[i] + at[i] * steps[i];
      return at;
    });
    EXPECT_TRUE(SameContents(
        RunOp("StridedSlice", {x, Ints(begin), Ints(begin), Ints(steps)}, {{"end_mask", 15}}, kThreaded), want));
  });
}

TEST(Array, PadAndTile) {
  ForTensors([](const Tensor& x, const auto& below) {
    Dims margins;
    Dims multiples;
    Dims padded = x.shape().dim_sizes();
    Dims tiled = padded;
    for (int i = 0; i < x.dims(); ++i) {
      margins.push_back(below(2));
      margins.push_back(below(3));
      multiples.push_back(1 + below(2));
      padded[i] += margins[2 * i] + margins[2 * i + 1];
      tiled[i] *= multiples[i];
    }
    EXPECT_TRUE(SameContents(RunOp("Pad", {x, Ints(margins).Reshaped({x.dims(), 2})}, {}, kThreaded),
                             Remapped(x, padded, [&](Dims at) {
                               for (int i = 0; i < x.dims(); ++i) at[i] -= margins[2 * i];
                               return at;
                             })));
    EXPECT_TRUE(SameContents(RunOp("Tile", {x, Ints(multiples)}, {}, kThreaded), Remapped(x, tiled, [&](Dims at) {
                               for (int i = 0; i < x.dims(); ++i) at[i] %= x.dim_size(i);
                               return at;
                             })));
  });
}

TEST(Array, SplitAndConcatUndoEachOther) {
  ForTensors([](const Tensor& x, const auto& below) {
    const auto axis = static_cast<int32_t>(below(x.dims()));
    const int64_t first = below(x.dim_size(axis) + 1);
    const std::vector<Tensor> parts =
        RunOps("SplitV", {x, Ints({first, 0, -1}), Tensor(axis)}, {{"num_split", 3}}, kThreaded);
    EXPECT_TRUE(SameContents(parts[2], Remapped(x, parts[2].shape(), [&](Dims at) {
                               at[axis] += first;
                               return at;
                             })));
    EXPECT_TRUE(SameContents(RunOp("ConcatV2", {parts, Tensor(axis)}, {}, kThreaded), x));
  });
}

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
