#include "compiler/layers.h"

#include <cmath>

namespace runnel::test {

std::string Layers::Conv(const std::string& x, int64_t size, int64_t channels, int64_t stride, const char* padding) {
  const int64_t depth = ShapeOf(x)[3];
  const double reach = 1.5 / std::sqrt(static_cast<double>(size * size * (channels == 0 ? 1 : depth)));
  const std::string filter = Weights({size, size, depth, std::max<int64_t>(channels, 1)}, -reach, reach);
  return g.Op(channels == 0 ? "DepthwiseConv2dNative" : "Conv2D", {x, filter},
              {{"strides", Dims{1, stride, stride, 1}}, {"padding", padding}});
}

std::string Layers::ChannelsFirstConv(const std::string& x, int64_t channels) {
  const std::string filter = Weights({1, 3, ShapeOf(x)[3], channels}, -0.2, 0.2);
  const std::string padded = g.Op("Pad", {Transpose(x, {0, 3, 1, 2}), Pairs({0, 0, 0, 0, 0, 0, 1, 1})});
  const std::string conv =
      g.Op("Conv2D", {padded, filter}, {{"strides", Dims{1, 1, 1, 1}}, {"padding", "VALID"}, {"data_format", "NCHW"}});
  const std::string biased = g.Op("BiasAdd", {conv, Weights({channels})}, {{"data_format", "NCHW"}});
  return Transpose(g.Op("Relu", {g.Op("Mul", {biased, Weights({channels, 1, 1})})}), {0, 2, 3, 1});
}

std::string Layers::DilatedConv(const std::string& x, int64_t channels, int64_t rate) {
  const TensorShape shape = ShapeOf(x);
  const int64_t rows = (rate - shape[1] % rate) % rate;
  const int64_t columns = (rate - shape[2] % rate) % rate;
  const std::string spread =
      g.Op("SpaceToBatchND", {x, Ints({rate, rate}), Pairs({rate, rate + rows, rate, rate + columns})});
  return g.Op("BatchToSpaceND",
              {Conv(spread, 3, channels, 1, "VALID"), Ints({rate, rate}), Pairs({0, rows, 0, columns})});
}

std::string Layers::Dense(const std::string& x, int64_t channels, int spelling) {
  TensorShape shape = ShapeOf(x);
  const int64_t depth = shape[3];
  const double reach = 1.5 / std::sqrt(static_cast<double>(depth));
  if (spelling == 0) return g.Op("BatchMatMulV2", {x, Weights({depth, channels}, -reach, reach)});
  if (spelling == 1)
    return g.Op("Einsum", {std::vector{x, Weights({channels, depth}, -reach, reach)}}, {{"equation", "...c,dc->...d"}});
  const std::string rows = g.Op("Reshape", {x, Ints({-1, depth})});
  shape.set_dim(3, channels);
  return g.Op("Reshape", {g.Op("MatMul", {rows, Transpose(Weights({channels, depth}, -reach, reach), {1, 0})}),
                          Ints(shape.dim_sizes())});
}

std::string Layers::BatchNorm(const std::string& x) {
  const TensorShape channels = {ShapeOf(x)[3]};
  return g.Op("FusedBatchNormV3",
              {x, Weights(channels), Weights(channels), Weights(channels), Weights(channels, 0.5, 2)},
              {{"is_training", false}});
}

std::string Layers::Activation(const std::string& x, int which) {
  const auto times = [&](const std::string& a, const std::string& b) { return g.Op("Mul", {a, b}); };
  const auto plus = [&](const std::string& a, const std::string& b) { return g.Op("AddV2", {a, b}); };
  const TensorShape channels = {ShapeOf(x)[-1]};
  switch (which) {
    case 0:
      return times(x, g.Op("Sigmoid", {x}));
    case 1:
      return times(times(g.Op("Relu6", {plus(x, Number(3))}), Number(1.0F / 6)), x);
    case 2:
      return times(times(Number(0.5), x), plus(Number(1), g.Op("Erf", {g.Op("RealDiv", {x, Number(1.4142135F)})})));
    case 3:
      return times(times(Number(0.5), x), g.Op("Erfc", {times(g.Op("Neg", {x}), Number(0.70710678F))}));
    case 4: {
      const std::string cubic = plus(x, times(Number(0.044715F), g.Op("Pow", {x, Number(3)})));
      return times(x, times(Number(0.5), plus(Number(1), g.Op("Tanh", {times(Number(0.7978846F), cubic)}))));
    }
    case 5:
      return plus(g.Op("Relu", {x}), times(Weights(channels), g.Op("Relu", {g.Op("Neg", {x})})));
    case kPreluWithAbs:
      return plus(g.Op("Relu", {x}), times(times(Weights(channels), g.Op("Sub", {x, g.Op("Abs", {x})})), Number(0.5)));
    case 7:
      return g.Op("Maximum", {times(Number(0.1F), x), x});
    case 8:
      return g.Op("Minimum", {g.Op("Relu", {x}), Number(0.75)});
    case 9:
      return g.Op("Select", {g.Op("Greater", {x, Number(0)}), x, times(x, Weights(channels))});
    default:
      return g.Op(std::vector{"Relu", "Relu6", "LeakyRelu", "Sigmoid", "Tanh", "Elu"}.at(which - 10), {x});
  }
}

}  // namespace runnel::test
