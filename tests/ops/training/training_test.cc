#include <cmath>
#include <numeric>

#include "support/state.h"

namespace runnel::test {
namespace {

struct Recipe {
  const char* name;
  int variables;
  std::vector<double> before;  // The scalars in front of the gradient, and those behind it.
  std::vector<double> after;
  bool has_sparse_form;
};

const Recipe kRecipes[] = {
    {"GradientDescent", 1, {0.1}, {}, false},
    {"ProximalGradientDescent", 1, {0.1, 0.5, 0.2}, {}, true},
    {"Momentum", 2, {0.1}, {0.9}, true},
    {"KerasMomentum", 2, {0.1}, {0.9}, true},
    {"Adagrad", 2, {0.1}, {}, true},
    {"AdagradV2", 2, {0.1, 0.01}, {}, true},
    {"ProximalAdagrad", 2, {0.1, 0.5, 0.2}, {}, true},
    {"Adadelta", 3, {0.1, 0.9, 0.01}, {}, true},
    {"Ftrl", 3, {}, {0.5, 0.5, 0.2, -0.5}, true},
    {"FtrlV2", 3, {}, {0.5, 0.5, 0.2, 0.1, -0.3}, true},
    {"Adam", 3, {0.9, 0.99, 0.1, 0.9, 0.99, 0.01}, {}, false},
    {"AdamWithAmsgrad", 4, {0.9, 0.99, 0.1, 0.9, 0.99, 0.01}, {}, false},
    {"AdaMax", 3, {0.9, 0.1, 0.9, 0.99, 0.01}, {}, false},
    {"RMSProp", 3, {0.1, 0.9, 0.5, 0.01}, {}, true},
    {"CenteredRMSProp", 4, {0.1, 0.9, 0.5, 2}, {}, true},
    {"AddSign", 2, {0.1, 1, 0.5, 0.5}, {}, false},
    {"PowerSign", 2, {0.1, 1, 0.5, 0.5}, {}, false},
};

// Large enough to be split between threads, with a remainder after whole vectors.
constexpr int64_t kRows = 61;
constexpr int64_t kWidth = 533;

// The variable after one step, as doubles. The data is exact in every type.
Tensor AfterStep(const Recipe& recipe, DataType type, bool sparse, int threads) {
  TestGraph g({.threads = threads});
  const auto data = [&](uint64_t seed, double low) {
    return CastTo(Random(DT_BFLOAT16, {kRows, kWidth}, seed, low, 1), type);
  };
  std::vector<OneOrList<std::string>> inputs;
  for (int v = 0; v < recipe.variables; ++v) inputs.emplace_back(NewVariable(g, data(v, 0.6)));
  for (const double scalar : recipe.before) inputs.emplace_back(g.Constant(CastTo(Tensor(scalar), type)));
  inputs.emplace_back(g.Constant(data(9, -0.5)));
  Dims rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  if (sparse) inputs.emplace_back(g.Constant(IntVector(rows, DT_INT32)));
  for (const double scalar : recipe.after) inputs.emplace_back(g.Constant(CastTo(Tensor(scalar), type)));
  RunTarget(g, g.Op(Format("Resource{}Apply{}", sparse ? "Sparse" : "", recipe.name), inputs));
  return CastTo(ValueOf(g, inputs[0].items[0], type), DT_DOUBLE);
}

TEST(Optimizers, AgreeAcrossTypesFormsAndThreads) {
  for (const Recipe& recipe : kRecipes) {
    SCOPED_TRACE(recipe.name);
    const Tensor exact = AfterStep(recipe, DT_DOUBLE, false, 1);
    const Tensor single = AfterStep(recipe, DT_FLOAT, false, 1);
    EXPECT_TRUE(Near(single, exact));
    EXPECT_TRUE(SameContents(AfterStep(recipe, DT_FLOAT, false, 3), single));
    EXPECT_TRUE(Near(AfterStep(recipe, DT_HALF, false, 3), exact, 5e-3));
    if (recipe.has_sparse_form) {
      EXPECT_TRUE(SameContents(AfterStep(recipe, DT_FLOAT, true, 3), single));
    }
  }
}

TEST(Optimizers, UpdateARepeatedRowInTurnAndNothingAfterABadIndex) {
  TestGraph g;
  const std::string var = NewVariable(g, Vec<float>({1, 1}));
  const std::string accum = NewVariable(g, Vec<float>({0, 0}));
  const auto step = [&](const Tensor& rows) {
    return StatusOfRun(g, g.Op("ResourceSparseApplyAdagrad", {var, accum, g.Constant(Tensor(1.0F)),
                                                              g.Constant(Vec<float>({3, 4})), g.Constant(rows)}));
  };
  EXPECT_EQ(step(Vec<int>({0, 2})).code(), StatusCode::kInvalidArgument);
  EXPECT_TRUE(step(Vec<int>({1, 1})).ok());
  EXPECT_TRUE(Near(ValueOf(g, var, DT_FLOAT), Vec<float>({1, 1 - 3.0F / 3 - 4.0F / 5})));
}

TEST(Accumulators, AverageEachRowOverItsOwnGradientsAndDropStaleOnes) {
  TestGraph g;
  const std::string handle =
      g.Op("SparseConditionalAccumulator", {}, {{"dtype", DT_FLOAT}, {"shape", TensorShape({6})}});
  const auto apply = [&](const Tensor& rows, const Tensor& values) {
    RunTarget(g, g.Op("SparseAccumulatorApplyGradient",
                      {handle, g.Constant(Tensor(int64_t{0})), g.Constant(rows), g.Constant(values),
                       g.Constant(Vec<int64_t>({6}))},
                      {{"has_known_shape", true}}));
  };
  apply(Vec<int64_t>({0, 3}), Vec<float>({1, 2}));
  apply(Vec<int64_t>({3, 4}), Vec<float>({4, 5}));
  const std::string take =
      g.Op("SparseAccumulatorTakeGradient", {handle, g.Constant(Tensor(2))}, {{"dtype", DT_FLOAT}});
  const std::vector<Tensor> taken = g.Run({}, {take, take + ":1"});
  EXPECT_TRUE(Near(taken[0], Vec<int64_t>({0, 3, 4})));
  EXPECT_TRUE(Near(taken[1], Vec<float>({1, 3, 5})));
  apply(Vec<int64_t>({1}), Vec<float>({1}));
  EXPECT_EQ(ScalarInt(g.Fetch(g.Op("AccumulatorNumAccumulated", {handle}))), 0);
}

// The expected values were recorded from TensorFlow 2.19.1.
TEST(CandidateSamplers, DrawWhatTensorFlowDraws) {
  const std::tuple<const char*, Dims, Dims> expectations[] = {
      {"UniformCandidateSampler", {7, 9, 6, 2, 5}, {3, 7, 0, 5, 8}},
      {"LogUniformCandidateSampler", {0, 2, 4, 1, 5}, {0, 1, 2, 7, 3}},
      {"LearnedUnigramCandidateSampler", {3, 4, 7, 2, 8}, {2, 9, 0, 1, 4}},
      {"FixedUnigramCandidateSampler", {4, 7, 8, 6, 2}, {2, 1, 6, 8, 4}},
  };
  for (const auto& [op, first, second] : expectations) {
    Attrs attrs = {{"num_true", 2},   {"num_sampled", 5}, {"unique", true},
                   {"range_max", 10}, {"seed", 7},        {"seed2", 11}};
    if (op[0] == 'F') {
      attrs.Set("unigrams", std::vector<float>{3, 1, 4, 1, 5, 9, 2, 6, 5});
      attrs.Set("distortion", 0.75);
      attrs.Set("num_reserved_ids", 1);
    }
    TestGraph g;
    const std::string sampled = g.Op(op, {g.Constant(Make<int64_t>({3, 2}, {1, 2, 7, 2, 0, 9}))}, attrs);
    EXPECT_TRUE(Near(g.Fetch(sampled), IntVector(first, DT_INT64))) << op;
    EXPECT_TRUE(Near(g.Fetch(sampled), IntVector(second, DT_INT64))) << op;
  }
}

TEST(CandidateSamplers, RefuseMoreUniqueClassesThanCanBeDrawn) {
  EXPECT_EQ(CodeOf("FixedUnigramCandidateSampler", {Make<int64_t>({1, 1}, {0})},
                   {{"num_true", 1},
                    {"num_sampled", 2},
                    {"unique", true},
                    {"range_max", 3},
                    {"unigrams", std::vector<float>{0, 1, 0}}}),
            StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace runnel::test
