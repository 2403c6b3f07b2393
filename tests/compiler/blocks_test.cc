// The passes that join convolutions with their neighbours, against the same graphs with every pass off.

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "support/test_graph.h"

namespace runnel::test {
namespace {

class Net {
 public:
  explicit Net(RunMode mode) : graph(mode) {}

  std::string Weights(const TensorShape& shape) {
    return graph.Constant(Random(DT_FLOAT, shape, ++seed_, -0.25, 0.25));
  }
  std::string Ints(const Dims& values) { return graph.Constant(IntVector(values, DT_INT32)); }
  std::string Conv(const std::string& x, const TensorShape& filter, int64_t stride = 1, const char* op = "Conv2D") {
    const std::string y =
        graph.Op(op, {x, Weights(filter)}, {{"strides", Dims{1, stride, stride, 1}}, {"padding", "SAME"}});
    return graph.Op("BiasAdd", {y, Weights({graph.ShapeOf(y)[3]})});
  }
  std::string Depthwise(const std::string& x, int64_t size, int64_t stride) {
    return Conv(x, {size, size, graph.ShapeOf(x)[3], 1}, stride, "DepthwiseConv2dNative");
  }
  std::string Relu(const std::string& x) { return graph.Op("Relu", {x}); }

  TestGraph graph;

 private:
  uint64_t seed_ = 0;
};

using Build = std::function<std::vector<std::string>(Net&, const std::string&)>;

// Returns the steps of the optimised graph.
std::vector<std::string> ExpectUnchanged(const TensorShape& shape, const Build& build) {
  const Tensor image = Random(DT_FLOAT, shape, 1);
  std::vector<Tensor> results[2];
  std::vector<std::string> steps;
  for (const bool optimize : {false, true}) {
    Net net({.threads = 2, .optimize = optimize});
    const std::string x = net.graph.Placeholder(DT_FLOAT, shape);
    const std::vector<std::string> fetches = build(net, x);
    results[optimize ? 1 : 0] = net.graph.Run({{x, image}}, fetches);
    steps = net.graph.impl().StepsOf({{x, image}}, fetches);
  }
  for (size_t i = 0; i < results[0].size(); ++i) EXPECT_TRUE(Near(results[1][i], results[0][i], 1e-4));
  return steps;
}

int64_t Count(const std::vector<std::string>& steps, std::string_view op) { return std::ranges::count(steps, op); }

TEST(Blocks, InvertedBottleneckIsOneStep) {
  for (const TensorShape& shape : {TensorShape({1, 37, 30, 12}), TensorShape({3, 7, 7, 12})}) {
    const auto steps = ExpectUnchanged(shape, [](Net& net, const std::string& x) {
      const std::string wide = net.Relu(net.Depthwise(net.Relu(net.Conv(x, {1, 1, 12, 136})), 3, 1));
      return std::vector{net.graph.Op("AddV2", {x, net.Conv(wide, {1, 1, 136, 12})})};
    });
    EXPECT_EQ(steps, std::vector{std::string("_Bottleneck")});
  }
}

TEST(Blocks, AnExpansionThatIsFetchedStays) {
  const auto steps = ExpectUnchanged({1, 9, 9, 8}, [](Net& net, const std::string& x) {
    const std::string wide = net.Conv(x, {1, 1, 8, 32});
    return std::vector{wide, net.Conv(net.Depthwise(wide, 5, 2), {1, 1, 32, 8})};
  });
  EXPECT_EQ(steps.size(), 2);
}

TEST(Blocks, SqueezeAndExciteMakesNoPassOverTheImage) {
  const auto steps = ExpectUnchanged({2, 21, 20, 10}, [](Net& net, const std::string& x) {
    const std::string wide = net.Relu(net.Depthwise(net.Conv(x, {1, 1, 10, 150}), 5, 2));
    const std::string mean = net.graph.Op("Mean", {wide, net.Ints({1, -2})}, {{"keep_dims", true}});
    const std::string gates = net.graph.Op("Sigmoid", {net.Conv(net.Conv(mean, {1, 1, 150, 4}), {1, 1, 4, 150})});
    return std::vector{net.Conv(net.graph.Op("Mul", {gates, wide}), {1, 1, 150, 20})};
  });
  EXPECT_EQ(Count(steps, "_Bottleneck"), 1);
  EXPECT_EQ(Count(steps, "_GatedConv"), 1);
  EXPECT_EQ(Count(steps, "Mean"), 0);
}

TEST(Blocks, ConcatenationIsNotWrittenOut) {
  for (const int64_t stride : {1, 2}) {
    const auto steps = ExpectUnchanged({2, 18, 19, 21}, [&](Net& net, const std::string& x) {
      const std::vector<std::string> parts = {x, net.Conv(x, {1, 1, 21, 30}), x};
      return std::vector{
          net.Conv(net.graph.Op("ConcatV2", {parts, net.graph.Constant(Tensor(-1))}), {3, 3, 72, 32}, stride)};
    });
    EXPECT_EQ(Count(steps, "_JoinedConv"), 1);
  }
}

TEST(Blocks, StridesMoveUpThroughAResidualBlock) {
  for (const int64_t side : {10, 11}) {
    const auto steps = ExpectUnchanged({2, side, side + 3, 8}, [](Net& net, const std::string& x) {
      const std::string inner = net.Relu(net.Conv(net.Relu(net.Conv(x, {1, 1, 8, 4})), {3, 3, 4, 4}));
      const std::string y = net.Relu(net.graph.Op("AddV2", {net.Conv(inner, {1, 1, 4, 8}), x}));
      return std::vector{net.Conv(y, {1, 1, 8, 5}, 2), net.Conv(y, {1, 1, 8, 6}, 2)};
    });
    EXPECT_EQ(Count(steps, "StridedSlice"), 1);
  }
  // The stride steps over this padding.
  ExpectUnchanged({1, 11, 11, 8}, [](Net& net, const std::string& x) {
    const Attrs attrs = {
        {"strides", Dims{1, 2, 2, 1}}, {"padding", "EXPLICIT"}, {"explicit_paddings", Dims{0, 0, 0, 1, 0, 1, 0, 0}}};
    return std::vector{net.graph.Op("Conv2D", {net.Conv(x, {3, 3, 8, 8}), net.Weights({1, 1, 8, 5})}, attrs)};
  });
  ExpectUnchanged({1, 12, 12, 8}, [](Net& net, const std::string& x) {
    const std::string y = net.Conv(x, {3, 3, 8, 8});
    return std::vector{net.Conv(y, {1, 1, 8, 5}, 2), net.Conv(y, {1, 1, 8, 6}, 3)};
  });
}

}  // namespace
}  // namespace runnel::test
