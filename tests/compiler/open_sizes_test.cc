// One session, given requests of many sizes, against the same graph with every pass off.

#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "compiler/layers.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

using testing::Contains;
using testing::Not;
using Shapes = std::vector<TensorShape>;
using Build = std::function<std::string(Layers&, const std::vector<std::string>& inputs)>;

class OpenModel {
 public:
  OpenModel(const std::vector<Shape>& declared, const Build& build, RunMode mode = {}) : graph_(mode) {
    for (const Shape& shape : declared) inputs_.push_back(graph_.Placeholder(DT_FLOAT, shape));
    Layers layers(graph_, 1);
    output_ = build(layers, inputs_);
  }

  Tensor Run(const Shapes& shapes) { return graph_.Run(FeedsOf(shapes), {output_})[0]; }
  std::vector<std::string> Steps(const Shapes& shapes) { return graph_.impl().StepsOf(FeedsOf(shapes), {output_}); }

 private:
  std::vector<std::pair<std::string, Tensor>> FeedsOf(const Shapes& shapes) const {
    std::vector<std::pair<std::string, Tensor>> feeds;
    for (const std::string& input : inputs_)
      feeds.emplace_back(input, Random(DT_FLOAT, shapes[feeds.size()], feeds.size()));
    return feeds;
  }

  TestGraph graph_;
  std::vector<std::string> inputs_;
  std::string output_;
};

// Each request must give what it gives without passes, or fail alike.
void ExpectSameInTurn(const std::vector<Shape>& declared, const Build& build, const std::vector<Shapes>& requests) {
  OpenModel plain(declared, build, {.optimize = false});
  OpenModel compiled(declared, build);
  for (size_t i = 0; i < requests.size(); ++i) {
    Tensor want;
    Tensor got;
    const Status status = Catch([&] { want = plain.Run(requests[i]); });
    EXPECT_EQ(Catch([&] { got = compiled.Run(requests[i]); }).code(), status.code()) << "request " << i;
    EXPECT_TRUE(Near(got, want, 1e-4)) << "request " << i;
  }
}

int CountCompilations(const std::function<void()>& work) {
  setenv("RUNNEL_DUMP", "last", 1);
  testing::internal::CaptureStderr();
  work();
  const std::string dump = testing::internal::GetCapturedStderr();
  unsetenv("RUNNEL_DUMP");
  int count = 0;
  for (size_t at = dump.find("-- after"); at != std::string::npos; at = dump.find("-- after", at + 1)) ++count;
  return count;
}

std::string Bottleneck(Layers& l, const std::string& x) {
  const auto finish = [&](const std::string& y) { return l.g.Op("Relu6", {y}); };
  const std::string wide =
      finish(l.g.Op("Conv2D", {x, l.Weights({1, 1, 8, 48})}, {{"strides", Dims{1, 1, 1, 1}}, {"padding", "SAME"}}));
  const std::string mixed = finish(l.g.Op("DepthwiseConv2dNative", {wide, l.Weights({3, 3, 48, 1})},
                                          {{"strides", Dims{1, 1, 1, 1}}, {"padding", "SAME"}}));
  return l.g.Op("AddV2", {x, l.g.Op("Conv2D", {mixed, l.Weights({1, 1, 48, 8}, -0.1, 0.1)},
                                    {{"strides", Dims{1, 1, 1, 1}}, {"padding", "SAME"}})});
}

// Self-attention over [batch, length, 16] in two heads, with its sizes computed as exporters do.
std::string Encoder(Layers& l, const std::vector<std::string>& inputs) {
  TestGraph& g = l.g;
  const std::string& x = inputs[0];
  const std::string leading = g.Op("Slice", {g.Op("Shape", {x}), l.Ints({0}), l.Ints({2})});
  const std::string shape = g.Op("ConcatV2", {std::vector{leading, l.Ints({2, 8})}, g.Constant(Tensor(0))});
  const auto heads = [&](const Dims& order) {
    return l.Transpose(g.Op("Reshape", {g.Op("BatchMatMulV2", {x, l.Weights({16, 16})}), shape}), order);
  };
  const std::string queries = heads({0, 2, 1, 3});
  const std::string weights = g.Op("Softmax", {g.Op("BatchMatMulV2", {queries, heads({0, 2, 3, 1})})});
  const std::string mixed = l.Transpose(g.Op("BatchMatMulV2", {weights, heads({0, 2, 1, 3})}), {0, 2, 1, 3});
  return g.Op("Tanh", {g.Op("AddV2", {g.Op("Reshape", {mixed, g.Op("Shape", {x})}), x})});
}

TEST(OpenSizes, ARequestGivesTheSameBitsAfterAThousandOtherShapes) {
  const Shapes request = {{2, 37, 16}};
  const Tensor first = OpenModel({{-1, -1, 16}}, Encoder).Run(request);
  OpenModel model({{-1, -1, 16}}, Encoder);
  model.Run({{1, 1, 16}});
  EXPECT_TRUE(SameContents(model.Run(request), first));
  for (int64_t i = 0; i < 1000; ++i) model.Run({{i % 25, i / 25, 16}});
  EXPECT_TRUE(SameContents(model.Run(request), first));
}

TEST(OpenSizes, OnePlanFusesForAllOfThem) {
  OpenModel model({{-1, -1, 16}}, Encoder);
  const auto serve = [&] {
    for (int64_t i = 1; i < 200; ++i) model.Run({{i % 3 + 1, i, 16}});
  };
  EXPECT_EQ(CountCompilations(serve), 1);
  EXPECT_THAT(model.Steps({{2, 5, 16}}), Contains("_Attention"));
  ExpectSameInTurn({{-1, -1, 16}}, Encoder,
                   {{{3, 9, 16}}, {{0, 4, 16}}, {{2, 0, 16}}, {{1, 1, 16}}, {{1, 70, 16}}, {{1, 3, 15}}});
}

TEST(OpenSizes, MayBeEqualOnlyByChance) {
  const Build build = [](Layers& l, const std::vector<std::string>& in) {
    return l.g.Op("Relu", {l.g.Op("AddV2", {l.g.Op("MatMul", {in[0], l.Weights({4, 4})}), in[1]})});
  };
  ExpectSameInTurn({Shape(), Shape()}, build,
                   {{{4, 4}, {4, 4}},
                    {{3, 4}, {1, 4}},
                    {{1, 4}, {5, 4}},
                    {{3, 4}, {3, 1}},
                    {{3, 4}, {2, 4}},
                    {{3, 5}, {3, 4}},
                    {{0, 4}, {1, 4}},
                    {{3, 4}, {4}},
                    {{3, 4}, {2, 3, 4}},
                    {{6, 4}, {6, 4}}});
}

TEST(OpenSizes, MayFallShortOfASliceOrAWindow) {
  const Build build = [](Layers& l, const std::vector<std::string>& in) {
    const std::string part = l.g.Op("StridedSlice", {in[0], l.Ints({0, 2, -7}), l.Ints({9, 8, -1}), l.Ints({1, 1, 2})});
    return l.g.Op("Relu", {l.g.Op("Conv2D", {l.g.Op("Tanh", {part}), l.Weights({3, 2, 3, 5})},
                                  {{"strides", Dims{1, 2, 2, 1}}, {"padding", "VALID"}})});
  };
  std::mt19937 bits(1);
  std::vector<Shapes> requests;
  const auto below = [&](int limit) { return static_cast<int64_t>(bits() % limit); };
  for (int i = 0; i < 150; ++i) requests.push_back({{below(3), below(11), below(10), 3}});
  ExpectSameInTurn({{-1, -1, -1, 3}}, build, requests);
}

TEST(OpenSizes, WrapAroundInInt32) {
  const Build build = [](Layers& l, const std::vector<std::string>& in) {
    const std::string square = l.g.Op("Mul", {l.g.Op("Shape", {in[0]}), l.g.Op("Shape", {in[0]})});
    return l.g.Op("FloorMod", {square, l.Ints({1000})});
  };
  ExpectSameInTurn({Shape::OfRank(1)}, build, {{{47}}, {{50001}}, {{70003}}, {{12}}});
}

TEST(OpenSizes, ThatDependOnDataWrapAroundToo) {
  const Build build = [](Layers& l, const std::vector<std::string>& in) {
    const auto count = [&](const char* comparison) {
      return l.g.Op("Size", {l.g.Op("Where", {l.g.Op(comparison, {in[0], l.Number(0.9F)})})});
    };
    const auto number = [&](int32_t value) { return l.g.Constant(Tensor(value)); };
    const std::string difference = l.g.Op("Sub", {count("Less"), count("Greater")});
    return l.g.Op("FloorMod", {l.g.Op("Mul", {difference, number(1000003)}), number(1000)});
  };
  ExpectSameInTurn({Shape::OfRank(1)}, build, {{{47}}, {{50001}}});
}

TEST(OpenSizes, DoNotHideAnOpThatRefusesThem) {
  const Build stacked = [](Layers& l, const std::vector<std::string>& in) {
    return l.g.Op("Shape", {l.g.Op("Pack", {in})});
  };
  ExpectSameInTurn({Shape(), Shape()}, stacked, {{{2}, {2}}, {{2}, {3}}, {{4}, {4}}});
  const Build convolved = [](Layers& l, const std::vector<std::string>& in) {
    const Attrs window = {{"strides", Dims{1, 1, 1, 1}}, {"padding", "VALID"}};
    return l.g.Op("Shape", {l.g.Op("Relu", {l.g.Op("Conv2D", {in[0], l.Weights({5, 5, 1, 2})}, window)})});
  };
  ExpectSameInTurn({Shape()}, convolved, {{{1, 6, 6, 1}}, {{1, 2, 6, 1}}, {{1, 7, 5, 1}}});
}

TEST(OpenSizes, ThatDependOnDataStillFuse) {
  const Build build = [](Layers& l, const std::vector<std::string>& in) {
    const std::string side =
        l.g.Op("Cast", {l.g.Op("Mul", {l.g.Op("Abs", {in[1]}), l.Number(8)})}, {{"DstT", DT_INT32}});
    const std::string size = l.g.Op("ConcatV2", {std::vector{l.Ints({1}), side, l.Ints({8})}, l.g.Constant(Tensor(0))});
    return Bottleneck(l, Bottleneck(l, l.g.Op("Slice", {in[0], l.Ints({0, 0, 0, 0}), size})));
  };
  const std::vector<Shape> declared = {{1, -1, -1, 8}, {2}};
  ExpectSameInTurn(declared, build, {{{1, 9, 9, 8}, {2}}, {{1, 1, 1, 8}, {2}}, {{1, 20, 8, 8}, {2}}});
  const std::vector<std::string> steps = OpenModel(declared, build).Steps({{1, 9, 9, 8}, {2}});
  EXPECT_EQ(std::ranges::count(steps, "_Bottleneck"), 2);
  EXPECT_THAT(steps, Not(Contains("AddV2")));
}

}  // namespace
}  // namespace runnel::test
