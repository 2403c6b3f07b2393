#include <cmath>
#include <numeric>

#include "support/state.h"

namespace runnel::test {
namespace {

// Through the bytes that a constant would hold.
Tensor StoredAndRead(const Tensor& variant) {
  return RunOp("ParseTensor", {RunOp("SerializeTensor", {variant})}, {{"out_type", DT_VARIANT}});
}

TEST(StoredVariants, RaggedTensorsMapsAndSparseTensorsComeBack) {
  const Tensor splits = Vec<int64_t>({0, 2, 3});
  const Tensor values = Vec<float>({1, 2, 3});
  const Tensor ragged = RunOp("RaggedTensorToVariant", {std::vector{splits}, values}, {{"batched_input", false}});
  const std::vector<Tensor> parts =
      RunOps("RaggedTensorFromVariant", {StoredAndRead(ragged)},
             {{"input_ragged_rank", 1}, {"output_ragged_rank", 1}, {"Tvalues", DT_FLOAT}});
  EXPECT_TRUE(Near(parts[0], splits));
  EXPECT_TRUE(Near(parts[1], values));

  const Tensor map = RunOp("TensorMapInsert", {RunOp("EmptyTensorMap", {}), Tensor("key"), values});
  EXPECT_TRUE(Near(RunOp("TensorMapLookup", {StoredAndRead(map), Tensor("key")}, {{"value_dtype", DT_FLOAT}}), values));

  const Tensor sparse =
      RunOp("SerializeSparse", {splits.Reshaped({3, 1}), values, Vec<int64_t>({4})}, {{"out_type", DT_VARIANT}});
  EXPECT_TRUE(Near(RunOps("DeserializeSparse", {StoredAndRead(sparse)}, {{"dtype", DT_FLOAT}})[1], values));
}

TEST(NarrowTypes, EveryFloat8SurvivesWideningAndTiesGoToEven) {
  for (int type = DT_FLOAT8_E5M2; type <= DT_FLOAT8_E5M2FNUZ; ++type) {
    Tensor codes(static_cast<DataType>(type), {256});
    std::iota(codes.base<uint8_t>(), codes.base<uint8_t>() + 256, 0);
    const Tensor wide = CastTo(codes, DT_FLOAT);
    const float* value = wide.base<float>();
    const auto code_of = [&](float x) { return int{*CastTo(Tensor(x), codes.dtype()).base<uint8_t>()}; };
    for (int code = 0; code < 256; ++code) {
      if (std::isnan(value[code])) continue;
      EXPECT_EQ(code_of(value[code]), code) << type;
      if (code >= 127 || !std::isfinite(value[code + 1])) continue;
      EXPECT_EQ(code_of((value[code] + value[code + 1]) / 2), code + code % 2) << type;
    }
  }
}

TEST(AnonymousQueues, AreNewEachTime) {
  TestGraph g;
  const std::string queue =
      g.Op("FIFOQueueV2", {},
           {{"component_types", std::vector{DT_INT32}}, {"shared_name", "cd2c89b7-88b7-44c8-ad83-06c2a9158347"}});
  const std::string put = g.Op("QueueEnqueueV2", {queue, std::vector{g.Constant(Tensor(1))}});
  const std::string size = g.Op("QueueSizeV2", {queue}, {}, {put});
  for (int run = 0; run < 3; ++run) EXPECT_EQ(ScalarInt(g.Fetch(size)), 1);
}

}  // namespace
}  // namespace runnel::test
