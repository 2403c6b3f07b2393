#include <cmath>

#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

TEST(Ragged, BadSplitsAreRefused) {
  const Tensor values = Vec<float>({1, 2, 3});
  for (const Tensor& bad : {Vec<int64_t>({0, 4}), Vec<int64_t>({0, 3, 2}), Vec<int64_t>({-1, 3})}) {
    const std::vector<Tensor> splits = {bad};
    EXPECT_EQ(CodeOf("RaggedGather", {splits, values, Vec<int32_t>({0})}, {{"OUTPUT_RAGGED_RANK", 1}}), kInvalid);
    EXPECT_EQ(CodeOf("RaggedTensorToSparse", {splits, values}), kInvalid);
    EXPECT_EQ(CodeOf("RaggedTensorToVariant", {splits, values}, {{"batched_input", true}}), kInvalid);
    EXPECT_EQ(CodeOf("RaggedTensorToTensor", {Tensor(-1), values, Tensor(0.0F), splits},
                     {{"row_partition_types", std::vector<std::string>{"ROW_SPLITS"}}}),
              kInvalid);
  }
  EXPECT_EQ(CodeOf("RaggedRange", {Tensor(INT64_MIN), Tensor(INT64_MAX), Tensor(int64_t{1})}), kInvalid);
  EXPECT_EQ(CodeOf("RaggedRange", {Tensor(0.0F), Tensor(NAN), Tensor(1.0F)}), kInvalid);
}

TEST(Ragged, RowsComeBackFromVariants) {
  const std::vector<Tensor> parts = {Vec<int64_t>({0, 2, 2, 3}), Vec<int64_t>({0, 1, 4, 5}),
                                     Random(DT_FLOAT, {5, 2}, 1)};
  TestGraph graph;
  const std::string rows =
      graph.Op("RaggedTensorToVariant",
               {std::vector{graph.Constant(parts[0]), graph.Constant(parts[1])}, graph.Constant(parts[2])},
               {{"batched_input", true}});
  const std::string back = graph.Op("RaggedTensorFromVariant", {rows},
                                    {{"input_ragged_rank", -1}, {"output_ragged_rank", 2}, {"Tvalues", DT_FLOAT}});
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(Near(graph.Fetch(back + ":" + std::to_string(i)), parts[i]));
}

}  // namespace
}  // namespace runnel::test
