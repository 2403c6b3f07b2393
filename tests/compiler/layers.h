#pragma once

// Builds the layers of image networks in the spellings that exporters use.

#include <random>
#include <string>

#include "compiler/modes.h"

namespace runnel::test {

// Tensors are float and NHWC. Two of these with one seed build the same graph.
class Layers {
 public:
  static constexpr int kActivations = 16;
  static constexpr int kPreluWithAbs = 6;

  Layers(TestGraph& graph, uint64_t seed) : g(graph), random_(seed) {}

  int Below(int limit) { return static_cast<int>(random_() % limit); }
  TensorShape ShapeOf(const std::string& x) { return TensorShape::From(g.ShapeOf(x)); }
  std::string Number(float value) { return g.Constant(Tensor(value)); }
  std::string Ints(const Dims& values) { return g.Constant(IntVector(values, DT_INT32)); }
  std::string Pairs(const Dims& values) {
    return g.Constant(IntVector(values, DT_INT32).Reshaped({std::ssize(values) / 2, 2}));
  }
  std::string Weights(const TensorShape& shape, double low = -1, double high = 1) {
    return g.Constant(Random(DT_FLOAT, shape, random_(), low, high));
  }
  std::string Transpose(const std::string& x, const Dims& order) { return g.Op("Transpose", {x, Ints(order)}); }

  // With `channels` 0 it is depthwise.
  std::string Conv(const std::string& x, int64_t size, int64_t channels, int64_t stride = 1,
                   const char* padding = "SAME");
  std::string ChannelsFirstConv(const std::string& x, int64_t channels);
  std::string DilatedConv(const std::string& x, int64_t channels, int64_t rate);
  std::string Dense(const std::string& x, int64_t channels, int spelling);
  std::string BatchNorm(const std::string& x);
  std::string Activation(const std::string& x, int which);

  TestGraph& g;

 private:
  std::mt19937_64 random_;
};

}  // namespace runnel::test
