// Elementwise ops, reductions, pooling and normalisation: large and empty tensors, layouts and bad input.

#include <cmath>
#include <random>

#include "runnel/status.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};

// On floats, with one thread and several, as on doubles, which take the plain loops.
void ExpectLikeDoubles(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs = {}) {
  SCOPED_TRACE(op);
  std::vector<Argument> wide;
  for (const Tensor& input : inputs) wide.emplace_back(input.dtype() == DT_FLOAT ? CastTo(input, DT_DOUBLE) : input);
  const std::vector<Tensor> want = RunOps(op, wide, attrs);
  const std::vector<Tensor> alone = RunOps(op, {inputs.begin(), inputs.end()}, attrs);
  const std::vector<Tensor> shared = RunOps(op, {inputs.begin(), inputs.end()}, attrs, kThreaded);
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_TRUE(Near(CastTo(alone[i], want[i].dtype()), want[i], 3e-5));
    EXPECT_TRUE(SameContents(alone[i], shared[i]));
  }
}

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

TEST(Softmax, LargeInputs) {
  const Tensor x = Random(DT_FLOAT, {70, 333}, 1, -20, 20);
  ExpectLikeDoubles("Softmax", {x});
  ExpectLikeDoubles("LogSoftmax", {x});
  ExpectLikeDoubles("SoftmaxCrossEntropyWithLogits", {x, Random(DT_FLOAT, {1, 333}, 2, 0, 1)});
  ExpectLikeDoubles("SparseSoftmaxCrossEntropyWithLogits", {x, Random(DT_INT32, {70}, 2, 0, 333)});
}

Attrs Window(const Dims& sizes, const Dims& strides, const char* padding, const char* format = "NHWC") {
  return {{"ksize", sizes}, {"strides", strides}, {"padding", padding}, {"data_format", format}};
}

Tensor ChannelsFirst(const Tensor& x) { return RunOp("Transpose", {x, Vec<int32_t>({0, 3, 1, 2})}); }

TEST(Pooling, LargeInputsInBothLayouts) {
  const Tensor x = Random(DT_FLOAT, {2, 31, 29, 37}, 1);
  const Attrs last = Window({1, 3, 2, 1}, {1, 2, 1, 1}, "SAME");
  for (const char* op : {"MaxPool", "AvgPool"}) {
    ExpectLikeDoubles(op, {x}, last);
    EXPECT_TRUE(Near(RunOp(op, {ChannelsFirst(x)}, Window({1, 1, 3, 2}, {1, 1, 2, 1}, "SAME", "NCHW"), kThreaded),
                     ChannelsFirst(RunOp(op, {x}, last))));
  }
  const Tensor y = RunOp("MaxPool", {x}, last);
  ExpectLikeDoubles("MaxPoolGrad", {x, y, y}, last);
  ExpectLikeDoubles("AvgPoolGrad", {IntVector(x.shape().dim_sizes(), DT_INT32), y}, last);
}

TEST(BatchNorm, TrainingGivesZeroMeanAndUnitVarianceInBothLayouts) {
  const Tensor x = Random(DT_FLOAT, {8, 20, 20, 19}, 1, 50, 52);
  const Tensor zeros = Zeros(DT_FLOAT, {19});
  const Tensor ones = RunOp("OnesLike", {zeros});
  const Tensor y = RunOp("FusedBatchNormV3", {x, ones, zeros, Tensor(), Tensor()}, {{"epsilon", 0.0}}, kThreaded);
  const Tensor axes = Vec<int32_t>({0, 1, 2});
  EXPECT_TRUE(Near(RunOp("Mean", {y, axes}), zeros, 1e-4));
  EXPECT_TRUE(Near(RunOp("Mean", {RunOp("Square", {y}), axes}), ones, 1e-4));
  EXPECT_TRUE(Near(RunOp("FusedBatchNormV3", {ChannelsFirst(x), ones, zeros, Tensor(), Tensor()},
                         {{"epsilon", 0.0}, {"data_format", "NCHW"}}),
                   ChannelsFirst(y), 1e-4));
}

TEST(Math, EmptyTensors) {
  const Tensor empty(DT_FLOAT, {0, 4, 4, 3});
  EXPECT_EQ(RunOp("Softmax", {Tensor(DT_FLOAT, {3, 0})}).shape(), TensorShape({3, 0}));
  EXPECT_EQ(RunOp("Mul", {empty, Vec<float>({1, 2, 3})}).shape(), empty.shape());
  EXPECT_EQ(RunOp("LRN", {empty}).shape(), empty.shape());
  EXPECT_EQ(RunOp("AvgPool", {empty}, Window({1, 2, 2, 1}, {1, 2, 2, 1}, "VALID")).shape(), TensorShape({0, 2, 2, 3}));
  EXPECT_TRUE(Near(RunOp("Prod", {empty, Vec<int32_t>({0, 1, 2})}), Vec<float>({1, 1, 1})));
  EXPECT_TRUE(Near(RunOp("L2Loss", {empty}), Tensor(0.0F)));
}

TEST(Math, BadInputIsRefused) {
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  const Tensor x = Random(DT_FLOAT, {1, 4, 4, 1}, 1);
  const Tensor y = Random(DT_FLOAT, {1, 2, 2, 1}, 1);
  const Attrs window = Window({1, 2, 2, 1}, {1, 2, 2, 1}, "VALID");
  EXPECT_EQ(CodeOf("Div", {Tensor(1), Tensor(0)}), kInvalid);
  EXPECT_EQ(CodeOf("Sum", {x, Tensor(4)}), kInvalid);
  EXPECT_EQ(CodeOf("SparseSoftmaxCrossEntropyWithLogits", {Zeros(DT_FLOAT, {1, 3}), Vec<int32_t>({3})}), kInvalid);
  EXPECT_EQ(CodeOf("MaxPoolGrad", {x, y, x}, window), kInvalid);
  EXPECT_EQ(CodeOf("AvgPoolGrad", {Vec<int32_t>({1, 9, 9, 1}), y}, window), kInvalid);
  EXPECT_EQ(CodeOf("MaxPoolGradWithArgmax", {x, y, Make<int64_t>(y.shape(), {0, 1, 2, 16})},
                   window.Only({"ksize", "strides", "padding"})),
            kInvalid);
  EXPECT_EQ(CodeOf("FractionalMaxPoolGrad", {x, y, y, Vec<int64_t>({0, 2, 9}), Vec<int64_t>({0, 2, 4})}), kInvalid);
  EXPECT_EQ(CodeOf("FusedBatchNormV3", {x, Vec<float>({1, 2}), Vec<float>({1}), Tensor(), Tensor()}), kInvalid);
  EXPECT_EQ(CodeOf("MaxPool", {x}, Window({2, 1, 1, 1}, {1, 1, 1, 1}, "SAME")), StatusCode::kUnimplemented);
}

TEST(Pooling, AWindowThatCannotRunStillBuilds) {
  TestGraph graph;
  const std::string pool =
      graph.Op("MaxPool", {graph.Constant(Zeros(DT_FLOAT, {5, 5, 5, 5}))}, Window({1, 2, 3, 4}, {1, 1, 1, 1}, "VALID"));
  EXPECT_EQ(graph.ShapeOf(pool), PartialTensorShape({5, 4, 3, 2}));
  EXPECT_THROW(graph.Fetch(pool), StatusError);
}

}  // namespace
}  // namespace runnel::test
