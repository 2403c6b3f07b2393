// Attention leaves out hidden keys only where they cannot reach a result.

#include <cmath>

#include "compiler/model.h"

namespace runnel::test {
namespace {

constexpr int64_t kQueries = 30;
constexpr int64_t kKeys = 200;
constexpr int64_t kDepth = 8;

// `inside` for the keys in [begin, end), and `outside` for the others.
Tensor Band(int64_t begin, int64_t end, float inside, float outside) {
  Tensor band = Filled({kKeys}, outside);
  std::fill(band.base<float>() + begin, band.base<float>() + end, inside);
  return band;
}

Name Shown(Model& m, int64_t begin, int64_t end) { return m.Feed(CastTo(Band(begin, end, 1, 0), DT_BOOL)); }
Name HideLast(Model& m, const Name& scores) { return m.Add(scores, m.Feed(Band(0, 10, 0, -1e9F))); }

struct Case {
  std::function<Name(Model&, const Name&)> before = HideLast;
  std::function<Name(Model&, const Name&)> after = [](Model& /*m*/, const Name& weights) { return weights; };
  Tensor keys = Random(DT_FLOAT, {kKeys, kDepth}, 1);
  Tensor values = Random(DT_FLOAT, {kKeys, kDepth}, 2);
};

void ExpectFusedAndSame(const Case& c) {
  const auto steps = ExpectSameWithPasses([&](Model& m) -> Names {
    const Name scores = m.Op("MatMul", {m.Input({kQueries, kDepth}), m.Feed(c.keys)}, {{"transpose_b", true}});
    return {m.MatMul(c.after(m, m.Op("Softmax", {c.before(m, scores)})), m.Feed(c.values))};
  });
  EXPECT_EQ(steps.count("_Attention"), 1);
}

TEST(HiddenKeys, APlainMask) { ExpectFusedAndSame({}); }

TEST(HiddenKeys, AnotherMaskHidesThoseThatAreShown) {
  ExpectFusedAndSame({.before = [](Model& m, const Name& scores) {
    return HideLast(m, m.Op("SelectV2", {Shown(m, 150, kKeys), scores, m.Float(-INFINITY)}));
  }});
  ExpectFusedAndSame({.before = [](Model& m, const Name& scores) {
    return m.Op("SelectV2", {Shown(m, 0, 10), m.Add(scores, m.Feed(Band(100, 120, 0, -3e38F))), m.Float(-1e9F)});
  }});
}

TEST(HiddenKeys, AStepShowsThemAgain) {
  ExpectFusedAndSame({.before = [](Model& m, const Name& scores) { return m.Op("Tanh", {HideLast(m, scores)}); }});
  ExpectFusedAndSame({.before = [](Model& m, const Name& scores) { return m.Mul(HideLast(m, scores), m.Float(-1)); }});
  ExpectFusedAndSame({.after = [](Model& m, const Name& weights) { return m.Add(weights, m.Float(0.01F)); }});
  ExpectFusedAndSame({.after = [](Model& m, const Name& weights) {
    return m.Op("SelectV2", {Shown(m, 0, 10), weights, m.Float(0.01F)});
  }});
}

TEST(HiddenKeys, OneIsNotFiniteOrOutweighsTheMask) {
  for (const float odd : {NAN, INFINITY, 1e14F}) {
    const Tensor tensor = With(Random(DT_FLOAT, {kKeys, kDepth}, 3), (kKeys - 1) * kDepth, odd);
    ExpectFusedAndSame({.keys = tensor});
    ExpectFusedAndSame({.values = tensor});
  }
  ExpectFusedAndSame({.before = [](Model& m, const Name& scores) {
    return HideLast(m, m.Add(scores, m.Feed(With(Filled({kKeys}, 0), kKeys - 1, NAN))));
  }});
}

}  // namespace
}  // namespace runnel::test
