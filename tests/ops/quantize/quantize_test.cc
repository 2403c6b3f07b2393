
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

TEST(Quantization, RoundTripsWithinAStep) {
  const Tensor x = Random(DT_FLOAT, {50, 3, 70}, 1), mins = Vec({-1.0f, -1.5f, -2.0f}), maxes = Vec({1.1f, 2.0f, 1.0f});
  for (const char* mode : {"MIN_COMBINED", "MIN_FIRST", "SCALED"}) {
    for (const DataType type : {DT_QINT8, DT_QINT16, DT_QINT32}) {
      const std::vector<Tensor> q =
          RunOps("QuantizeV2", {x, mins, maxes}, {{"T", type}, {"mode", mode}, {"axis", 1}}, kThreaded);
      EXPECT_TRUE(Near(RunOp("Dequantize", {q[0], q[1], q[2]}, {{"mode", mode}, {"axis", 1}}), x,
                       type == DT_QINT8 ? 0.01 : 1e-4))
          << mode;
    }
  }
  EXPECT_EQ(CodeOf("QuantizeV2", {x, mins, maxes}, {{"T", DT_QINT8}, {"axis", 2}}), kInvalid);
}

TEST(Quantization, ALayerIsNearItsFloatVersion) {
  const auto quantize = [](const Tensor& x) {
    return RunOps("QuantizeV2", {x, Tensor(-1.0f), Tensor(1.0f)}, {{"T", DT_QUINT8}, {"mode", "MIN_FIRST"}});
  };
  const Tensor x = Random(DT_FLOAT, {5, 20}, 1), w = Random(DT_FLOAT, {20, 7}, 2), bias = Random(DT_FLOAT, {7}, 3);
  const std::vector<Tensor> a = quantize(x), b = quantize(w), c = quantize(bias);
  const Attrs to_bytes{{"out_type", DT_QUINT8}};
  std::vector<Tensor> y = RunOps("QuantizedMatMul", {a[0], b[0], a[1], a[2], b[1], b[2]});
  y = RunOps("QuantizeDownAndShrinkRange", {y[0], y[1], y[2]}, to_bytes);
  y = RunOps("QuantizedBiasAdd", {y[0], c[0], y[1], y[2], c[1], c[2]}, {{"out_type", DT_QINT32}});
  const std::vector<Tensor> range = RunOps("RequantizationRange", {y[0], y[1], y[2]});
  y = RunOps("Requantize", {y[0], y[1], y[2], range[0], range[1]}, to_bytes);
  y = RunOps("QuantizedRelu", {y[0], y[1], y[2]});
  EXPECT_TRUE(Near(RunOp("Dequantize", {y[0], y[1], y[2]}, {{"mode", "MIN_FIRST"}}),
                   RunOp("Relu", {RunOp("BiasAdd", {RunOp("MatMul", {x, w}), bias})}), 0.06));
}

}  // namespace
}  // namespace runnel::test
