// Each pass does its job, and changes no result.

#include <gmock/gmock.h>

#include <functional>

#include "compiler/layers.h"
#include "simd/isa.h"

namespace runnel::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;
using Network = std::function<std::vector<std::string>(Layers&, const std::string& input)>;

struct Outcome {
  std::vector<Tensor> results;
  std::vector<std::string> steps;
};

Outcome RunNetwork(const Network& network, const Tensor& input, uint64_t seed, RunMode mode) {
  TestGraph graph(mode);
  Layers layers(graph, seed);
  const std::string x = graph.Placeholder(DT_FLOAT, input.shape());
  const std::vector<std::string> outputs = network(layers, x);
  Outcome outcome;
  outcome.steps = graph.impl().StepsOf({{x, input}}, outputs);
  std::erase(outcome.steps, "Reshape");
  outcome.results = graph.Run({{x, input}}, outputs);
  return outcome;
}

// The steps with all passes on, having checked the result against none.
std::vector<std::string> StepsOf(const std::function<std::string(Layers&, const std::string&)>& build) {
  const Network network = [&](Layers& layers, const std::string& x) { return std::vector{build(layers, x)}; };
  const Tensor input = Random(DT_FLOAT, {2, 7, 9, 5}, 1, -3, 3);
  const Outcome optimized = RunNetwork(network, input, 1, {});
  EXPECT_TRUE(Near(optimized.results[0], RunNetwork(network, input, 1, {.optimize = false}).results[0], 2e-5));
  return optimized.steps;
}

TEST(Epilogues, TakeEverySpellingOfEachActivation) {
  for (int which = 0; which < Layers::kActivations; ++which) {
    // x - |x| is NaN at infinity, where a PReLU is not.
    if (which == Layers::kPreluWithAbs) continue;
    EXPECT_THAT(
        StepsOf([&](Layers& l, const std::string& x) { return l.Activation(l.BatchNorm(l.Conv(x, 3, 6)), which); }),
        ElementsAre("_Conv"))
        << which;
  }
}

TEST(Epilogues, LeaveANearMissAlone) {
  EXPECT_GT(StepsOf([](Layers& l, const std::string& x) {
              const std::string y = l.Conv(x, 1, 6);
              return l.g.Op("Mul", {y, l.g.Op("Sigmoid", {l.g.Op("Mul", {y, l.Number(1.702F)})})});
            }).size(),
            1);
}

TEST(Epilogues, ReachThroughReshapesToBiasesAndResiduals) {
  for (int spelling = 0; spelling < 3; ++spelling) {
    EXPECT_THAT(StepsOf([&](Layers& l, const std::string& x) {
                  return l.g.Op("Relu",
                                {l.g.Op("AddV2", {x, l.g.Op("BiasAdd", {l.Dense(x, 5, spelling), l.Weights({5})})})});
                }),
                ElementsAre("_Product"));
  }
}

TEST(Epilogues, DoNotMistakeAnotherAxisForTheChannels) {
  EXPECT_EQ(StepsOf([](Layers& l, const std::string& x) {
              return l.g.Op("AddV2", {l.Conv(x, 1, 9), l.Weights({9, 1})});
            }).size(),
            2);
}

TEST(Windows, TakeOverPaddingAndDilation) {
  EXPECT_THAT(StepsOf([](Layers& l, const std::string& x) {
                return l.Conv(l.g.Op("Pad", {x, l.Pairs({0, 0, 0, 1, 2, 1, 0, 0})}), 3, 4, 2, "VALID");
              }),
              ElementsAre("_Conv"));
  EXPECT_THAT(StepsOf([](Layers& l, const std::string& x) { return l.DilatedConv(x, 4, 2); }), ElementsAre("_Conv"));
  EXPECT_THAT(StepsOf([](Layers& l, const std::string& x) { return l.DilatedConv(x, 0, 3); }),
              ElementsAre("_DepthwiseConv"));
}

TEST(Transposes, CancelBetweenLayersWithChannelsFirst) {
  EXPECT_THAT(
      StepsOf([](Layers& l, const std::string& x) { return l.ChannelsFirstConv(l.ChannelsFirstConv(x, 3), 4); }),
      ElementsAre("_Conv", "_Conv"));
}

TEST(Twins, AreComputedOnce) {
  const std::vector<std::string> steps = StepsOf([](Layers& l, const std::string& x) {
    return l.g.Op("Mul",
                  {l.g.Op("Cumsum", {x, l.g.Constant(Tensor(1))}), l.g.Op("Cumsum", {x, l.g.Constant(Tensor(1))})});
  });
  EXPECT_EQ(std::ranges::count(steps, "Cumsum"), 1);
}

TEST(Algebra, DropsWhatChangesNothing) {
  EXPECT_THAT(StepsOf([](Layers& l, const std::string& x) {
                return l.g.Op("Tile", {l.Transpose(l.Transpose(l.g.Op("Softmax", {x}), {1, 2, 0, 3}), {2, 0, 1, 3}),
                                       l.Ints({1, 1, 1, 1})});
              }),
              testing::AllOf(Not(Contains("Transpose")), Not(Contains("Tile"))));
}

// One more layer on `x`, which may also use any earlier tensor.
std::string RandomLayer(Layers& l, const std::string& x, const std::vector<std::string>& earlier) {
  TestGraph& g = l.g;
  const TensorShape shape = l.ShapeOf(x);
  const int64_t channels = l.Below(3) == 0 ? shape[3] : 1 + l.Below(40);
  std::string alike = x;
  for (const std::string& other : earlier) alike = l.ShapeOf(other) == shape && l.Below(2) == 0 ? other : alike;
  const int choice = l.Below(1 << 20);
  switch (l.Below(18)) {
    case 0:
    case 1:
      return l.Conv(x, 1 + 2 * (choice % 2), channels, choice % 5 == 0 ? 2 : 1);
    case 2:
      return l.Conv(x, 3 + 2 * (choice % 2), 0, choice % 5 == 0 ? 2 : 1);
    case 3:
      return l.Conv(g.Op("Pad", {x, l.Pairs({0, 0, 1, 1, 2, 0, 0, 0})}), 3, choice % 2 == 0 ? channels : 0, 1, "VALID");
    case 4:
      return choice % 2 == 0 ? l.ChannelsFirstConv(x, channels) : l.DilatedConv(x, channels, 2);
    case 5:
      return l.Dense(x, channels, choice % 3);
    case 6:
      return l.BatchNorm(x);
    case 7:
    case 8:
    case 9:
      return l.Activation(x, choice % Layers::kActivations);
    case 10:
      return g.Op(std::vector{"AddV2", "Sub", "Maximum", "Mul"}[choice % 4],
                  {x, l.Weights(std::vector<TensorShape>{{}, {shape[3]}, {shape[2], 1}}[choice % 3])});
    case 11:
    case 12:
      return g.Op(choice % 4 == 0 ? "Minimum" : "AddV2", {alike, x});
    case 13:
      return shape[3] > 60 ? g.Op("Softmax", {x}) : g.Op("ConcatV2", {std::vector{x, alike}, g.Constant(Tensor(3))});
    case 14:
      return g.Op(choice % 2 == 0 ? "MaxPool" : "AvgPool", {x},
                  {{"ksize", Dims{1, 2, 2, 1}}, {"strides", Dims{1, 1 + choice % 3 / 2, 1, 1}}, {"padding", "SAME"}});
    case 15: {
      const std::string pooled = g.Op("Mean", {x, l.Ints({1, 2})}, {{"keep_dims", true}});
      return g.Op("Mul", {x, g.Op("Sigmoid", {l.Conv(pooled, 1, shape[3])})});
    }
    case 16:
      return choice % 2 == 0 ? l.Transpose(x, {0, 2, 1, 3})
                             : g.Op("Reshape", {x, l.Ints({shape[0], shape[2], shape[1], shape[3]})});
    default: {
      // The test depends on the input, but not on rounding.
      const std::string first = g.Op("Max", {earlier[0], l.Ints({0, 1, 2, 3})});
      const std::string ways = g.Op("Switch", {x, g.Op("Less", {first, l.Number(choice % 2 == 0 ? -5 : 5)})});
      return g.Op("Merge",
                  {std::vector{l.Activation(ways, choice % Layers::kActivations), l.Conv(ways + ":1", 1, shape[3])}});
    }
  }
}

TEST(RandomGraphs, GiveTheSameResultsInEveryMode) {
  const Network network = [](Layers& layers, const std::string& input) {
    std::vector<std::string> tensors = {input};
    for (int depth = 4 + layers.Below(14); depth > 0; --depth)
      tensors.push_back(RandomLayer(layers, tensors.back(), tensors));
    return std::vector{tensors.back(), tensors[1 + layers.Below(static_cast<int>(tensors.size()) - 1)]};
  };
  for (int64_t seed = 0; seed < 300; ++seed) {
    const Tensor input = Random(DT_FLOAT, {1 + seed % 2, 1 + seed % 23, 1 + seed % 29, 1 + seed % 19}, seed);
    const Outcome reference = RunNetwork(network, input, seed, {.optimize = false});
    for (const simd::Isa isa : simd::SupportedIsas()) {
      const simd::ScopedIsa scoped(isa);
      const Outcome optimized = RunNetwork(network, input, seed, {.threads = 1 + static_cast<int>(seed % 3)});
      for (size_t i = 0; i < reference.results.size(); ++i) {
        ASSERT_TRUE(Near(optimized.results[i], reference.results[i], 1e-4))
            << "seed " << seed << " on " << simd::IsaName(isa);
      }
    }
  }
}

}  // namespace
}  // namespace runnel::test
