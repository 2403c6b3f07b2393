// Levels that depend on the last bit of the arithmetic, as TensorFlow 2.19.1 gives them.

#include <cmath>

#include "support/testing.h"

namespace runnel::test {
namespace {

template <class T>
Tensor Levels(DataType type, const TensorShape& shape, std::initializer_list<T> values) {
  Tensor tensor(type, shape);
  std::ranges::copy(values, tensor.base<T>());
  return tensor;
}

Tensor Bytes(std::initializer_list<uint8_t> values) { return Levels(DT_QUINT8, {std::ssize(values)}, values); }
Tensor Words(std::initializer_list<int32_t> values) { return Levels(DT_QINT32, {std::ssize(values)}, values); }

const Tensor kLow(-1.3f), kHigh(2.9f), kOtherLow(-0.7f), kOtherHigh(0.31f);

TEST(ExactLevels, FakeQuantNearTies) {
  const auto levels = [](const Tensor& rounded) {
    std::vector<int64_t> found;
    for (const float value : rounded.values<float>()) found.push_back(std::lround(value * 255 / 12));
    return found;
  };
  const Tensor x = Vec({1.4823525f, -1.0117649f, -2.329412f, 3.1764705f, 1.3411759f});
  EXPECT_EQ(levels(RunOp("FakeQuantWithMinMaxArgs", {x})), (std::vector<int64_t>{31, -22, -50, 67, 28}));
  const Tensor y = Vec({-1.0117649f, 3.1764705f, 1.3411759f, 1.1529406f, 0.7764702f});
  EXPECT_EQ(levels(RunOp("FakeQuantWithMinMaxVars", {y, Tensor(-6.0f), Tensor(6.0f)})),
            (std::vector<int64_t>{-22, 67, 28, 24, 16}));
}

TEST(ExactLevels, Sums) {
  const auto add = [](const Tensor& y) {
    return RunOp("QuantizedAdd", {Bytes({0, 100, 255}), y, kLow, kHigh, kOtherLow, kOtherHigh});
  };
  EXPECT_TRUE(SameContents(add(Bytes({7, 200, 255})), Words({-89243, 19804, 145124})));
  EXPECT_TRUE(SameContents(add(Bytes({200})), Words({-54693, 19807, 135282})));
  const Tensor biased =
      RunOp("QuantizedBiasAdd",
            {Bytes({0, 100, 255}).Reshaped({1, 3}), Bytes({7, 200, 255}), kLow, kHigh, kOtherLow, kOtherHigh},
            {{"out_type", DT_QINT32}});
  EXPECT_TRUE(SameContents(biased.SubSlice(0), Words({-11411, 2213, 17866})));
}

// Zero lies halfway between two levels, and the two ops round that differently.
TEST(ExactLevels, ASymmetricRangeComesBackAStepHigher) {
  const Tensor min(-1.0f), max(1.0f);
  const Tensor levels =
      RunOp("QuantizeV2", {Vec({-0.5f, 0.0f, 0.5f}), min, max}, {{"T", DT_QINT8}, {"mode", "MIN_FIRST"}});
  EXPECT_TRUE(Near(RunOp("Dequantize", {levels, min, max}, {{"mode", "MIN_FIRST"}}),
                   Vec({-0.49411768f, 0.007843137f, 0.50980395f}), 1e-7));
}

TEST(ExactLevels, Of32Bits) {
  const auto quantize = [](const Tensor& x, const char* mode) {
    return RunOp("QuantizeV2", {x, kLow, kHigh}, {{"T", DT_QINT32}, {"mode", mode}});
  };
  EXPECT_TRUE(SameContents(quantize(Vec({0.5868f, 0.2364f, -1.1f}), "MIN_COMBINED"),
                           Words({-218020672, -576343616, -1942961408})));
  EXPECT_TRUE(SameContents(quantize(Vec({0.5868f, 0.2364f, -1.1f, 9.0f}), "MIN_FIRST"),
                           Words({-218020672, -576343680, -1942961408, 2147483520})));
  const Tensor narrowed =
      RunOp("Requantize", {Words({308927204, -321435258, -321434878}), kOtherLow, kOtherHigh, kLow, kHigh},
            {{"out_type", DT_QUINT8}});
  EXPECT_TRUE(SameContents(narrowed, Bytes({72, 63, 63})));
}

}  // namespace
}  // namespace runnel::test
