// A machine with few cores cannot show scaling, so these count the tasks that heavy kernels offer to 32 threads.

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "base/crew.h"
#include "simd/isa.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

constexpr int kThreads = 32;

// Cut from one seeded tensor, since drawing them would take longer than the kernels do.
Tensor Values(const TensorShape& shape, int64_t seed) {
  static const Tensor all = Random(DT_FLOAT, {2400000}, 1);
  return DeepCopy(all.Slice(seed * 1000, seed * 1000 + shape.num_elements())).Reshaped(shape);
}

// A graph with one fed input, and constants for everything else.
class Net : public TestGraph {
 public:
  Net(int threads, const TensorShape& shape) : TestGraph({.threads = threads}), x(Placeholder(DT_FLOAT, shape)) {}

  std::string Weights(const TensorShape& shape) { return Constant(Values(shape, ++seed_)); }
  std::string Ints(const Dims& values) { return Constant(IntVector(values, DT_INT32)); }
  // What a kernel does to its sums must not depend on how they were cut either.
  std::string Finished(const std::string& sums) {
    const TensorShape columns({ShapeOf(sums)[ShapeOf(sums).rank() - 1]});
    return Op("Relu", {Op("BiasAdd", {sums, Weights(columns)})});
  }
  std::string Conv(const std::string& input, const TensorShape& filter, int64_t stride = 1, const char* op = "Conv2D") {
    return Finished(Op(op, {input, Weights(filter)}, {{"strides", Dims{1, stride, stride, 1}}, {"padding", "SAME"}}));
  }
  std::string Depthwise(const std::string& input, int64_t size, int64_t stride = 1) {
    return Conv(input, {size, size, ShapeOf(input)[3], 1}, stride, "DepthwiseConv2dNative");
  }

  const std::string x;

 private:
  int64_t seed_ = 0;
};

std::vector<int64_t> offered;

// The kernel's main job is its last in a warm run, unless `widest` says that smaller ones follow.
void ExpectEnoughTasks(const TensorShape& shape, const std::function<std::string(Net&)>& build, bool widest = false) {
  SCOPED_TRACE(shape.DebugString());
  const Tensor input = Values(shape, 0);
  Tensor alone;
  for (const int threads : {1, 7, kThreads}) {
    Net net(threads, shape);
    const std::string y = build(net);
    const Tensor result = net.Run({{net.x, input}}, {y})[0];
    if (threads == 1) alone = result;
    EXPECT_TRUE(SameContents(result, alone)) << threads;
    if (threads != kThreads) continue;
    offered = {1};
    Crew::WatchJobs([](int64_t tasks) { offered.push_back(tasks); });
    net.Run({{net.x, input}}, {y});
    Crew::WatchJobs(nullptr);
    EXPECT_GE(widest ? std::ranges::max(offered) : offered.back(), kThreads) << testing::PrintToString(offered);
  }
}

// Panels and vectors differ in width between instruction sets.
class ContractionTasks : public testing::TestWithParam<simd::Isa> {
  const simd::ScopedIsa isa_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(EachIsa, ContractionTasks, testing::ValuesIn(simd::SupportedIsas()),
                         [](const auto& info) { return std::to_string(static_cast<int>(info.param)); });

TEST_P(ContractionTasks, MatrixProducts) {
  for (const Dims& size : {Dims{1, 768, 3072}, Dims{1, 3072, 768}, Dims{1, 2048, 1001}, Dims{4, 1024, 1024},
                           Dims{16, 768, 768}, Dims{128, 384, 384}, Dims{1024, 256, 40}}) {
    ExpectEnoughTasks({size[0], size[1]}, [&](Net& net) {
      return net.Finished(net.Op("MatMul", {net.x, net.Weights({size[1], size[2]})}));
    });
  }
}

TEST_P(ContractionTasks, ProductsOfTwoVariables) {
  ExpectEnoughTasks({12, 128, 64}, [](Net& net) { return net.Op("BatchMatMulV2", {net.x, net.x}, {{"adj_y", true}}); });
  for (const bool transposed : {false, true}) {
    ExpectEnoughTasks({1001, 1001}, [&](Net& net) {
      return net.Op("MatMul", {net.Weights({2, 1001}), net.x}, {{"transpose_b", transposed}});
    });
  }
}

TEST_P(ContractionTasks, DirectConvolutions) {
  ExpectEnoughTasks({1, 224, 224, 3}, [](Net& net) { return net.Conv(net.x, {3, 3, 3, 32}, 2); });
  ExpectEnoughTasks({1, 14, 14, 256}, [](Net& net) { return net.Conv(net.x, {3, 3, 256, 256}, 2); });
  ExpectEnoughTasks({1, 7, 7, 1024}, [](Net& net) { return net.Conv(net.x, {1, 1, 1024, 512}); });
}

TEST_P(ContractionTasks, WinogradConvolutions) {
  for (const Dims& size : {Dims{56, 64}, Dims{28, 128}, Dims{14, 256}, Dims{14, 200}, Dims{7, 512}}) {
    ExpectEnoughTasks({1, size[0], size[0], size[1]},
                      [&](Net& net) { return net.Conv(net.x, {3, 3, size[1], size[1]}); });
  }
}

TEST_P(ContractionTasks, DepthwiseConvolutions) {
  ExpectEnoughTasks({1, 112, 112, 32}, [](Net& net) { return net.Depthwise(net.x, 3); });
  ExpectEnoughTasks({1, 14, 14, 672}, [](Net& net) { return net.Depthwise(net.x, 5); });
  ExpectEnoughTasks({1, 1, 1000, 512},
                    [](Net& net) { return net.Conv(net.x, {1, 15, 512, 1}, 1, "DepthwiseConv2dNative"); });
}

TEST_P(ContractionTasks, Bottlenecks) {
  for (const Dims& size : {Dims{56, 24}, Dims{14, 96}, Dims{7, 160}}) {
    const int64_t narrow = size[1], wide = 6 * narrow;
    const TensorShape shape({1, size[0], size[0], narrow});
    const auto build = [&](Net& net) {
      return net.Conv(net.Depthwise(net.Conv(net.x, {1, 1, narrow, wide}), 3), {1, 1, wide, narrow});
    };
    ExpectEnoughTasks(shape, build);
    EXPECT_GE(offered.at(1), kThreads) << "before the projection";
    Net net(1, shape);
    EXPECT_EQ(net.impl().StepsOf({{net.x, Values(shape, 0)}}, {build(net)}), std::vector{std::string("_Bottleneck")});
  }
}

TEST(Tasks, AttentionOfOneQuery) {
  ExpectEnoughTasks({8, 1, 64}, [](Net& net) {
    const std::string weights = net.Op("Softmax", {net.Op("BatchMatMulV2", {net.x, net.Weights({8, 64, 1500})})});
    return net.Op("BatchMatMulV2", {weights, net.Weights({8, 1500, 64})});
  });
}

TEST(Tasks, Pooling) {
  for (const char* op : {"MaxPool", "AvgPool"}) {
    ExpectEnoughTasks({1, 112, 112, 64}, [&](Net& net) {
      return net.Op(op, {net.x}, {{"ksize", Dims{1, 3, 3, 1}}, {"strides", Dims{1, 2, 2, 1}}, {"padding", "SAME"}});
    });
  }
}

TEST(Tasks, Reductions) {
  for (const Dims& axes : {Dims{0}, Dims{1}, Dims{0, 1}})
    ExpectEnoughTasks({256, 4100}, [&](Net& net) { return net.Op("Sum", {net.x, net.Ints(axes)}); }, true);
  ExpectEnoughTasks({1, 112, 112, 96}, [](Net& net) { return net.Op("Mean", {net.x, net.Ints({1, 2})}); }, true);
  ExpectEnoughTasks({64, 8000}, [](Net& net) { return net.Op("ArgMax", {net.x, net.Constant(Tensor(1))}); });
}

TEST(Tasks, Softmax) {
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    for (const TensorShape& shape : {TensorShape({1536, 128}), TensorShape({4, 32001}), TensorShape({1, 128256})})
      ExpectEnoughTasks(shape, [&](Net& net) { return net.Op(op, {net.x}); });
  }
}

TEST(Tasks, Transposes) {
  const auto by = [](const Dims& axes) {
    return [=](Net& net) { return net.Op("Transpose", {net.x, net.Ints(axes)}); };
  };
  ExpectEnoughTasks({768, 768}, by({1, 0}));
  ExpectEnoughTasks({2, 512, 12, 64}, by({0, 2, 1, 3}));
  ExpectEnoughTasks({1, 512, 512, 3}, by({0, 3, 1, 2}));
}

TEST(Tasks, Gathers) {
  const auto pick = [](const Tensor& indices, int axis) {
    return [=](Net& net) { return net.Op("GatherV2", {net.x, net.Constant(indices), net.Constant(Tensor(axis))}); };
  };
  ExpectEnoughTasks({1000, 768}, pick(Random(DT_INT32, {1024}, 2, 0, 1000), 0));
  ExpectEnoughTasks({4, 12, 256, 64}, pick(Vec({2, 0, 0, 3}), 0));
  ExpectEnoughTasks({2, 4, 150001}, pick(Vec({3, 1, 1}), 1));
}

// Rounding makes many values equal, of which the earlier must win.
TEST(Tasks, TopK) {
  for (const TensorShape& shape : {TensorShape({64, 5000}), TensorShape({1, 500001}), TensorShape({4, 128256})}) {
    ExpectEnoughTasks(shape, [](Net& net) {
      const std::string rounded = net.Op("Round", {net.Op("Mul", {net.x, net.Constant(Tensor(3e4f))})});
      return net.Op("TopKV2", {rounded, net.Constant(Tensor(20))}) + ":1";
    });
  }
}

TEST(Tasks, Resizing) {
  for (const char* op : {"ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"})
    ExpectEnoughTasks({1, 300, 400, 3}, [&](Net& net) { return net.Op(op, {net.x, net.Ints({512, 512})}); });
  ExpectEnoughTasks({1, 300, 400, 3}, [](Net& net) {
    const std::string boxes = net.Constant(Make<float>({2, 4}, {-0.2f, 0.1f, 0.9f, 1.1f, 0.1f, 0.2f, 0.8f, 0.7f}));
    return net.Op("CropAndResize", {net.x, boxes, net.Ints({0, 0}), net.Ints({224, 224})});
  });
}

}  // namespace
}  // namespace runnel::test
