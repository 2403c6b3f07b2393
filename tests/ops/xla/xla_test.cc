// What the recorded answers are too small for: long sorts, bad operands, and the compiler's respelling.

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "formats/proto_io.h"
#include "ops/xla/strict_maximum.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

// A serialized message of small integers.
std::string Numbers(std::initializer_list<std::pair<int, int>> fields) {
  std::string bytes;
  for (const auto& [field, value] : fields) bytes += {static_cast<char>(field << 3), static_cast<char>(value)};
  return bytes;
}

// Images and filters in TensorFlow's usual layouts.
Attrs ConvAttrs() {
  return {{"dimension_numbers",
           Numbers({{11, 1}, {11, 2}, {8, 3}, {6, 0}, {6, 1}, {3, 2}, {4, 3}, {12, 1}, {12, 2}, {10, 3}})},
          {"precision_config", ""}};
}

TEST(Xla, SortsLongLines) {
  const Tensor keys = Random(DT_INT32, {3, 1000}, 1, -50, 50);
  Tensor sorted = DeepCopy(keys);
  for (int64_t row = 0; row < 3; ++row)
    std::sort(sorted.base<int32_t>() + row * 1000, sorted.base<int32_t>() + (row + 1) * 1000);
  EXPECT_TRUE(Near(RunOp("XlaSort", {keys}, {}, {.threads = 3}), sorted));
}

TEST(Xla, UpdatesLeaveTheirOperandAlone) {
  TestGraph graph;
  const std::string x = graph.Placeholder(DT_FLOAT, {3});
  const std::string negated = graph.Op("Neg", {x});
  const std::string updated =
      graph.Op("XlaDynamicUpdateSlice", {negated, graph.Constant(Vec<float>({9})), graph.Constant(Vec({7}))});
  const std::string sum = graph.Op("AddV2", {updated, negated});
  EXPECT_TRUE(Near(graph.Run({{x, Vec<float>({1, 2, 3})}}, {sum})[0], Vec<float>({-2, -4, 6})));
}

TEST(Xla, ConvolutionsAndProductsOfOpenSizesAreFused) {
  for (const int32_t spread : {1, 2}) {
    std::vector<Tensor> results;
    for (const bool optimize : {false, true}) {
      TestGraph graph({.optimize = optimize});
      const std::string x = graph.Placeholder(DT_FLOAT, {-1, -1, -1, 8});
      const std::string ones = graph.Constant(Vec({1, 1}));
      std::string y = graph.Op(
          "XlaConv",
          {x, graph.Constant(Random(DT_FLOAT, {3, 3, 8, 16}, 1)), ones, graph.Constant(Make({2, 2}, {1, 1, 2, 0})),
           graph.Constant(Vec({spread, spread})), ones, graph.Constant(Tensor(1))},
          ConvAttrs());
      y = graph.Op("XlaDot", {graph.Op("Relu", {y}), graph.Constant(Random(DT_FLOAT, {16, 5}, 2))},
                   {{"dimension_numbers", Numbers({{1, 3}, {2, 0}})}, {"precision_config", ""}});
      const Tensor image = Random(DT_FLOAT, {2, 9, 12, 8}, 3);
      results.push_back(graph.Run({{x, image}}, {y})[0]);
      if (!optimize) continue;
      for (const std::string& step : graph.impl().StepsOf({{x, image}}, {y}))
        EXPECT_FALSE(step.starts_with("Xla") || step == "Relu") << step << " with a dilation of " << spread;
    }
    EXPECT_TRUE(Near(results[1], results[0], 1e-4));
  }
}

TEST(Xla, RefusesWhatDoesNotFit) {
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  const Tensor x = Random(DT_FLOAT, {3, 4}, 1);
  const Tensor zeros = Vec({0, 0});
  EXPECT_EQ(CodeOf("XlaDynamicSlice", {x, Vec({0}), Vec({1, 1})}), kInvalid);
  EXPECT_EQ(CodeOf("XlaDynamicSlice", {x, zeros, Vec({1, -1})}), kInvalid);
  EXPECT_EQ(CodeOf("XlaDynamicUpdateSlice", {x, Random(DT_FLOAT, {1, 5}, 2), zeros}), kInvalid);
  EXPECT_EQ(CodeOf("XlaPad", {x, Tensor(0.0F), Vec({-4, 0}), zeros, zeros}), kInvalid);
  EXPECT_EQ(CodeOf("XlaPad", {x, Tensor(0.0F), zeros, zeros, Vec({0, -1})}), kInvalid);
  for (const std::string& numbers :
       {Numbers({{1, 2}, {2, 0}}), Numbers({{1, 1}}), Numbers({{1, 1}, {2, 0}}), std::string("\x0a\x05")})
    EXPECT_EQ(CodeOf("XlaDot", {x, x}, {{"dimension_numbers", numbers}, {"precision_config", ""}}), kInvalid);
  const auto gather = [&](const Tensor& sizes, const std::string& numbers) {
    return CodeOf("XlaGather", {x, Vec({1, 2}), sizes},
                  {{"dimension_numbers", numbers}, {"indices_are_sorted", false}});
  };
  const std::string rows = Numbers({{1, 1}, {2, 0}, {3, 0}, {4, 1}});
  EXPECT_EQ(gather(Vec({1, 4}), rows), StatusCode::kOk);
  for (const Tensor& sizes : {Vec({1, 5}), Vec({2, 4}), Vec({0, 4}), Vec({1})})
    EXPECT_EQ(gather(sizes, rows), kInvalid);
  EXPECT_EQ(gather(Vec({1, 4}), Numbers({{1, 1}, {2, 0}, {3, 2}, {4, 1}})), kInvalid);
  const Tensor image = Random(DT_FLOAT, {1, 3, 3, 2}, 1);
  const auto convolve = [&](const Tensor& strides, int32_t groups) {
    return CodeOf("XlaConv",
                  {image, Random(DT_FLOAT, {2, 2, 2, 2}, 2), strides, Make({2, 2}, {0, 0, 0, 0}), Vec({1, 1}),
                   Vec({1, 1}), Tensor(groups)},
                  ConvAttrs());
  };
  EXPECT_EQ(convolve(Vec({1, 1}), 1), StatusCode::kOk);
  EXPECT_EQ(convolve(zeros, 1), kInvalid);
  EXPECT_EQ(convolve(Vec({1, 1}), 2), kInvalid);
}

TEST(Xla, ACompiledFunctionLeavesOutSegmentsBeyondTheLast) {
  FunctionDef sums;
  ParseTextProto(R"(signature { name: "Sums" input_arg { name: "x" type: DT_INT32 }
        input_arg { name: "n" type: DT_INT32 } output_arg { name: "y" type: DT_INT32 } }
      attr { key: "_XlaMustCompile" value { b: true } }
      node_def { name: "sum" op: "SegmentSumV2" input: ["x", "x", "n"] attr { key: "T" value { type: DT_INT32 } }
        attr { key: "Tindices" value { type: DT_INT32 } } attr { key: "Tnumsegments" value { type: DT_INT32 } } }
      ret { key: "y" value: "sum:output:0" })",
                 sums, "Sums");
  TestGraph g;
  ThrowIfError(g.impl().graph->AddFunctionDef(sums));
  const std::string y = g.Op("PartitionedCall", {std::vector{g.Constant(Vec({1, 1, 2, 7})), g.Constant(Tensor(3))}},
                             {{"f", FunctionAttr{"Sums", nullptr}}, {"Tout", std::vector{DT_INT32}}});
  EXPECT_TRUE(Near(g.Fetch(y), Vec({0, 2, 2})));
}

TEST(Xla, APoolKeepsNaNAndMinusInfinity) {
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  constexpr float kLow = -std::numeric_limits<float>::infinity();
  const Attrs attrs = {{"ksize", Dims{1, 1, 2, 1}},
                       {"strides", Dims{1, 1, 2, 1}},
                       {"padding", "VALID"},
                       {std::string(xla::kStrictMaximumAttr), true}};
  EXPECT_TRUE(Near(RunOp("MaxPool", {Make<float>({1, 1, 8, 1}, {kNaN, 1, 2, kNaN, kLow, kLow, -3, kLow})}, attrs),
                   Make<float>({1, 1, 4, 1}, {kNaN, kNaN, kLow, -3})));
}

TEST(Xla, IndicesOutsideCompiledFunctionsAreStillChecked) {
  EXPECT_EQ(CodeOf("GatherV2", {Vec<float>({1, 2}), Tensor(2), Tensor(0)}), StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace runnel::test
