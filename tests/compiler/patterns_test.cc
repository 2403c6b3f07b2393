// Elementwise chains, row norms and attention.

#include <random>

#include "compiler/model.h"

namespace runnel::test {
namespace {

using Steps = std::multiset<std::string>;

TEST(Chains, BroadcastAndHaveSeveralOutputs) {
  for (const int64_t width : {3, 70, 5000}) {
    const Steps steps = ExpectSameWithPasses([&](Model& m) -> Names {
      const Name sum = m.Add(m.Mul(m.Input({9, width}), m.Weights({width})), m.Input({9, 1}));
      const Name cube = m.Op("Pow", {m.Op("Tanh", {sum}), m.Float(3)});
      return {sum, m.Op("SelectV2", {m.Mask({9, 1}), m.Op("LeakyRelu", {m.Sub(m.Float(0.1F), cube)}), m.Float(2)})};
    });
    EXPECT_EQ(steps, Steps{"_Elementwise"});
  }
}

TEST(Chains, ReadSplitsAndSlicesInPlace) {
  const Steps steps = ExpectSameWithPasses([](Model& m) -> Names {
    const Names parts = m.Split(m.Input({5, 3 * 67}), 3);
    const Name slice = m.Op("Slice", {m.Input({7, 80}), m.Ints({1, 2}), m.Ints({5, 67})});
    return {m.Add(m.Mul(m.Op("Sigmoid", {parts[2]}), parts[0]), slice)};
  });
  EXPECT_EQ(steps, Steps{"_Elementwise"});
}

TEST(Chains, RandomGraphs) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    ExpectSameWithPasses([&](Model& m) {
      std::mt19937 bits(seed);
      const int64_t side = seed % 2 == 0 ? 4 : 18;
      Names values = {m.Input({side, side, side}), m.Input({side, 1, side}), m.Input({side, side, 1})};
      const auto pick = [&] { return values[values.size() - 1 - bits() % std::min<size_t>(values.size(), 6)]; };
      for (int i = 0; i < 50; ++i) {
        const char* binary[] = {"AddV2", "Sub", "Mul", "Maximum"};
        const Name x = pick();
        const uint32_t kind = bits() % 12;
        values.push_back(kind < 7    ? m.Op(binary[kind % 4], {x, pick()})
                         : kind < 10 ? m.Op("Tanh", {x})
                         : kind < 11 ? m.Transpose(x, {1, 0, 2})
                                     : m.Op("Slice", {x, m.Ints({0, 0, 0}), m.Ints({1, -1, -1})}));
      }
      return Names{values[values.size() / 2], values.back()};
    });
  }
}

Name Mean(Model& m, const Name& x, const Dims& axes = {-1}) {
  return m.Op("Mean", {x, m.Ints(axes)}, {{"keep_dims", true}});
}
Name Rsqrt(Model& m, const Name& variance) { return m.Op("Rsqrt", {m.Add(variance, m.Float(0.01F))}); }

TEST(RowNorm, EverySpellingIsOneStep) {
  using Spelling = Name (*)(Model&, const Name&);
  const Spelling spellings[] = {
      [](Model& m, const Name& x) {  // Keras 3 and tf.nn.batch_normalization.
        const Name mean = Mean(m, x);
        const Name factor = m.Mul(Rsqrt(m, Mean(m, m.Op("SquaredDifference", {x, m.Op("StopGradient", {mean})}))),
                                  m.Weights({1, 1, 37}));
        return m.Add(m.Mul(x, factor), m.Add(m.Mul(m.Op("Neg", {mean}), factor), m.Weights({37})));
      },
      [](Model& m, const Name& x) {  // ONNX and PyTorch.
        const Name centered = m.Sub(x, Mean(m, x));
        const Name deviation = m.Op("Sqrt", {m.Add(Mean(m, m.Op("Pow", {centered, m.Float(2)})), m.Float(0.01F))});
        return m.Add(m.Mul(m.Op("RealDiv", {centered, deviation}), m.Weights({37})), m.Weights({37}));
      },
      [](Model& m, const Name& x) {  // From the mean square, over two axes.
        const Name mean = Mean(m, x, {1, 2});
        const Name variance =
            m.Op("Maximum", {m.Sub(Mean(m, m.Mul(x, x), {1, 2}), m.Op("Square", {mean})), m.Float(0)});
        return m.Mul(m.Sub(x, mean), m.Mul(Rsqrt(m, variance), m.Weights({50, 37})));
      },
      [](Model& m, const Name& x) {  // Keras 2.
        const Name ones = m.Op("Fill", {m.Ints({100}), m.Float(1)});
        const Name none = m.Weights({0});
        const Name unit =
            m.Op("FusedBatchNormV3", {m.Reshape(x, {1, 100, 37, 1}), ones, m.Op("ZerosLike", {ones}), none, none},
                 {{"data_format", "NCHW"}});
        return m.Add(m.Mul(m.Reshape(unit, {2, 50, 37}), m.Weights({37})), m.Weights({37}));
      },
      [](Model& m, const Name& x) { return m.Mul(m.Mul(x, Rsqrt(m, Mean(m, m.Op("Square", {x})))), m.Weights({37})); },
  };
  for (const Spelling& spelling : spellings) {
    Steps steps = ExpectSameWithPasses([&](Model& m) { return Names{spelling(m, m.Input({2, 50, 37}))}; });
    steps.erase("Reshape");
    EXPECT_EQ(steps, Steps{"_RowNorm"}) << &spelling - spellings;
  }
}

TEST(RowNorm, LookalikesAreLeftAlone) {
  const Steps steps = ExpectSameWithPasses([](Model& m) -> Names {
    const Name x = m.Input({6, 6});
    const Name y = m.Input({6, 6});
    const Name z = m.Input({6, 6});
    // Row moments that are broadcast along columns, column moments, and a mean that is not removed from the result.
    return {m.Mul(x, Rsqrt(m, m.Op("Mean", {m.Op("Square", {x}), m.Int(1)}))),
            m.Mul(y, Rsqrt(m, Mean(m, m.Op("Square", {y}), {0}))),
            m.Mul(z, Rsqrt(m, Mean(m, m.Op("SquaredDifference", {z, Mean(m, z)}))))};
  });
  EXPECT_EQ(steps.count("_RowNorm"), 0);
}

Name Einsum(Model& m, const char* equation, const Name& a, const Name& b) {
  return m.Op("Einsum", {Names{a, b}}, {{"equation", equation}});
}

TEST(Attention, KerasSpellings) {
  for (const int64_t queries : {1, 7, 101}) {
    const Steps steps = ExpectSameWithPasses([&](Model& m) -> Names {
      const Name q = m.Input({2, queries, 2, 19});
      const Name k = m.Input({2, 45, 2, 19});
      const Name v = m.Input({2, 45, 2, 21});
      const Name logits = m.Mul(Einsum(m, "BTNH,BSNH->BNTS", q, k), m.Float(0.2F));
      const Name kept = m.Op("SelectV2", {m.Mask({2, 1, queries, 45}), logits, m.Float(-2e38F)});
      const Name shifted = m.Add(Einsum(m, "aecd,abcd->acbe", k, q), m.Input({2, 1, 1, 45}));
      return {Einsum(m, "BNTS,BSNH->BTNH", m.Op("Softmax", {kept}), v),
              Einsum(m, "acbe,aecd->abcd", m.Mul(m.Op("Softmax", {shifted}), m.Input({queries, 45})), v)};
    });
    EXPECT_EQ(steps.count("_Attention"), 2);
    EXPECT_EQ(steps.count("Softmax") + steps.count("Einsum"), 0);
  }
}

TEST(Attention, TransposesBecomeStridesAndProjectionsOneProduct) {
  const Steps steps = ExpectSameWithPasses([](Model& m) -> Names {
    const Name x = m.Input({2 * 30, 48});
    const auto heads = [&](const Dims& perm) {
      return m.Transpose(
          m.Reshape(m.Op("BiasAdd", {m.MatMul(x, m.Weights({48, 48})), m.Weights({48})}), {2, 30, 3, 16}), perm);
    };
    const Name scores =
        m.Op("RealDiv", {m.Op("BatchMatMulV2", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), m.Float(4)});
    const Name weights = m.Op("Identity", {m.Op("Softmax", {m.Add(m.Input({2, 1, 1, 30}), scores)})});
    return {m.Transpose(m.Op("BatchMatMulV2", {weights, heads({0, 2, 1, 3})}), {0, 2, 1, 3})};
  });
  EXPECT_EQ(steps, (Steps{"_Product", "_Attention"}));
}

TEST(Attention, CausalMasksWithOneQueryThatSeesNothing) {
  constexpr int64_t kLength = 210;
  Tensor mask(DT_BOOL, {kLength, kLength});
  for (int64_t i = 0; i < kLength * kLength; ++i)
    mask.base<bool>()[i] = i % kLength <= i / kLength && i / kLength != 30;
  const Steps steps = ExpectSameWithPasses([&](Model& m) {
    const auto scores = [&] { return m.Op("BatchMatMulV2", {m.Input({2, kLength, 8}), m.Input({2, 8, kLength})}); };
    const Name bias = m.Op("SelectV2", {m.Feed(mask), m.Float(0), m.Float(-1e9F)});
    Names results = {m.Add(scores(), bias), m.Op("SelectV2", {m.Feed(mask), scores(), m.Float(-1e30F)})};
    for (Name& result : results) result = m.Op("BatchMatMulV2", {m.Op("Softmax", {result}), m.Input({2, kLength, 70})});
    return results;
  });
  EXPECT_EQ(steps.count("_Attention"), 2);
}

TEST(Attention, HeadsThatAreJoinedWithTheBatchAreReadInPlace) {
  const Steps steps = ExpectSameWithPasses([](Model& m) -> Names {
    const auto heads = [&] {
      return m.Reshape(m.Transpose(m.Op("Tanh", {m.Input({2, 9, 3, 8})}), {0, 2, 1, 3}), {6, 9, 8});
    };
    const Name weights = m.Op("Softmax", {m.Op("BatchMatMulV2", {heads(), heads()}, {{"adj_y", true}})});
    return {m.Transpose(m.Reshape(m.Op("BatchMatMulV2", {weights, heads()}), {2, 3, 9, 8}), {0, 2, 1, 3})};
  });
  EXPECT_EQ(steps, (Steps{"Tanh", "Tanh", "Tanh", "_Attention"}));
}

TEST(Attention, OneQueryOfManyKeys) {
  const Steps steps = ExpectSameWithPasses([](Model& m) -> Names {
    const Name scores = m.Add(m.Op("BatchMatMulV2", {m.Input({3, 1, 8}), m.Input({3, 8, 700})}), m.Input({3, 1, 700}));
    const Name weights = m.Op("Softmax", {m.Op("SelectV2", {m.Mask({700}), scores, m.Float(-1e9F)})});
    return {m.Op("BatchMatMulV2", {weights, m.Input({3, 700, 20})})};
  });
  EXPECT_EQ(steps, Steps{"_Attention"});
}

TEST(Halves, FuseAndStillRoundAfterEachOp) {
  for (const DataType type : {DT_HALF, DT_BFLOAT16}) {
    const Steps steps = ExpectSameWithPasses([&](Model& m) -> Names {
      const auto narrow = [&](const Name& x) { return m.Op("Cast", {x}, {{"DstT", type}}); };
      const Name x = narrow(m.Input({7, 33}));
      const Name y = m.Mul(m.Op("Relu", {m.Add(m.Mul(x, narrow(m.Weights({33}))), x)}), narrow(m.Float(1000.5F)));
      return {m.Op("Cast", {y}, {{"DstT", DT_FLOAT}})};
    });
    EXPECT_EQ(steps, Steps{"_Elementwise"});
  }
}

TEST(Attention, TransposedAndReshapedScores) {
  const Steps steps = ExpectSameWithPasses([](Model& m) -> Names {
    const Name turned = m.Transpose(m.Op("BatchMatMulV2", {m.Input({6, 11, 8}), m.Input({6, 8, 9})}), {0, 2, 1});
    const Name mask = m.Mask({2, 1, 9, 11});
    const Name weights = m.Op("Softmax", {m.Op("SelectV2", {mask, m.Float(-1e9F), m.Reshape(turned, {2, 3, 9, 11})})});
    const Name cleared = m.Op("SelectV2", {mask, m.Float(0), weights});
    return {m.Transpose(m.Op("BatchMatMulV2", {m.Reshape(cleared, {6, 9, 11}), m.Input({6, 11, 5})}), {2, 1, 0})};
  });
  EXPECT_EQ(steps.count("_Attention"), 1);
}

TEST(Attention, SharedKeysAndFetchedWeights) {
  for (const bool fetch_weights : {false, true}) {
    const Steps steps = ExpectSameWithPasses([&](Model& m) -> Names {
      const Name weights =
          m.Op("Softmax", {m.Op("BatchMatMulV2", {m.Input({4, 9, 8}), m.Input({1, 5, 8})}, {{"adj_y", true}})});
      const Name result = m.Op("BatchMatMulV2", {weights, m.Input({1, 5, 3})});
      return {result, fetch_weights ? weights : result};
    });
    EXPECT_EQ(steps.count("_Attention"), fetch_weights ? 0 : 1);
  }
}

}  // namespace
}  // namespace runnel::test
