// Softmax, pooling and normalisation: large and empty tensors, layouts and bad input.

#include "base/error.h"
#include "ops/math/like_doubles.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};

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

TEST(Layers, EmptyTensors) {
  const Tensor empty(DT_FLOAT, {0, 4, 4, 3});
  EXPECT_EQ(RunOp("Softmax", {Tensor(DT_FLOAT, {3, 0})}).shape(), TensorShape({3, 0}));
  EXPECT_EQ(RunOp("LRN", {empty}).shape(), empty.shape());
  EXPECT_EQ(RunOp("AvgPool", {empty}, Window({1, 2, 2, 1}, {1, 2, 2, 1}, "VALID")).shape(), TensorShape({0, 2, 2, 3}));
  EXPECT_TRUE(Near(RunOp("L2Loss", {empty}), Tensor(0.0F)));
}

TEST(Layers, BadInputIsRefused) {
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  const Tensor x = Random(DT_FLOAT, {1, 4, 4, 1}, 1);
  const Tensor y = Random(DT_FLOAT, {1, 2, 2, 1}, 1);
  const Attrs window = Window({1, 2, 2, 1}, {1, 2, 2, 1}, "VALID");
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
