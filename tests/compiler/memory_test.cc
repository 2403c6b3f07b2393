// Graphs that just miss a rewrite of what is read, where and when.

#include "compiler/model.h"
#include "compiler/modes.h"

namespace runnel::test {
namespace {

Name ItemOf(Model& m, const Name& list, const Name& index, const Name& shape) {
  return m.Op("TensorListGetItem", {list, index, shape}, {{"element_dtype", DT_FLOAT}});
}

TEST(Joins, AConcatenationBeforeAGroupedConvolution) {
  for (const int64_t groups : {2, 3, 12}) {
    ExpectSameWithPasses([&](Model& m) -> Names {
      const Name joined = m.Concat({m.Input({2, 9, 7, 5}), m.Input({2, 9, 7, 7})}, 3);
      return {m.Conv(joined, m.Weights({3, 3, 12 / groups, 24}))};
    });
  }
}

TEST(Loops, ASliceOfOneUnitBroadcastsAColumn) {
  ExpectSameWithPasses([](Model& m) {
    const Name column = m.Input({3, 1});
    const Name weights = m.Weights({1, 4});
    return m.While(m.Int(5), {m.Input({3, 1})}, [&](const Name& /*turn*/, const Names& state) -> Names {
      const Names gates = m.Split(m.Add(m.Add(m.MatMul(state[0], weights), column), m.Float(0.5F)), 4);
      return {m.Mul(m.Op("Sigmoid", {gates[1]}), m.Op("Tanh", {gates[3]}))};
    });
  });
}

TEST(Loops, AnItemIsAddedToItsOwnSequence) {
  ExpectSameWithPasses([](Model& m) {
    const Name shape = m.Ints({5000});
    const Name items = m.Op("Cumsum", {m.Input({3, 5000}), m.Int(0)});
    return m.While(m.Int(2), {m.Input({3, 5000})}, [&](const Name& turn, const Names& state) -> Names {
      const Name sequence = m.Op("Cumsum", {m.Add(state[0], items), m.Int(0)});
      const Name item = ItemOf(m, m.Op("TensorListFromTensor", {sequence, shape}), turn, shape);
      return {m.Op("Cumsum", {m.Op("Tanh", {m.Add(sequence, item)}), m.Int(0)})};
    });
  });
}

TEST(Loops, AGradientOpDoesNotBroadcast) {
  for (const char* op : {"TanhGrad", "SigmoidGrad", "ReluGrad"}) {
    ExpectSameWithPasses([&](Model& m) {
      const Name shape = m.Ints({2, 3});
      const Name list = m.Op("TensorListFromTensor", {m.Input({4, 2, 3}), shape});
      const Name fixed = m.Input({2, 3});
      return m.While(m.Int(4), {m.Input({2, 3})}, [&](const Name& turn, const Names& state) -> Names {
        const Name item = ItemOf(m, list, turn, shape);
        return {m.Add(m.Add(state[0], m.Op(op, {fixed, item})), m.Op(op, {item, fixed}))};
      });
    });
  }
}

TEST(Chains, AGradientOpTakesAnyShapeOfTheRightSize) {
  const Tensor y = Random(DT_FLOAT, {300, 200}, 1);
  const Tensor gradient = Random(DT_FLOAT, {300, 200}, 2);
  Model m({});
  const Name turned = m.Op("TanhGrad", {m.Feed(y), m.Feed(gradient.Reshaped({200, 300}))});
  EXPECT_TRUE(Near(m.Run({m.Op("Neg", {turned})})[0], RunOp("Neg", {RunOp("TanhGrad", {y, gradient})}), 0));
}

// An op reads a reference variable, an update waits for that op, and the op's other user waits for the update.
class ReadBeforeWrite : public BothModes {
 protected:
  std::string Ones(const TensorShape& shape) { return g.Constant(Filled(shape, 1)); }
  std::string Conv(const std::string& x, int64_t size, int64_t inputs, const std::vector<std::string>& after = {}) {
    return g.Op("Conv2D", {x, Ones({size, size, inputs, 1})}, {{"strides", Dims{1, 1, 1, 1}}, {"padding", "VALID"}},
                after);
  }
  // Adds 100 to each element of the variable, once `read` is known.
  std::string UpdateAfter(const std::string& read) {
    const std::string zero =
        g.Op("Mul", {g.Op("Sum", {read, g.Constant(Vec({0, 1, 2, 3}))}), g.Constant(Tensor(0.0F))});
    return g.Op("AssignAdd", {variable, g.Op("AddV2", {zero, g.Constant(Filled(shape, 100))})});
  }
  float Result(const std::string& y) {
    g.Run({}, {}, {g.Op("Assign", {variable, Ones(shape)})});
    return g.Fetch(y).base<float>()[0];
  }

  const TensorShape shape = {1, 2, 2, 1};
  const std::string variable = g.Op("VariableV2", {}, {{"dtype", DT_FLOAT}, {"shape", PartialTensorShape(shape)}});
};

TEST_P(ReadBeforeWrite, APadIsNotFoldedPastIt) {
  const std::string padded = g.Op("Pad", {variable, g.Constant(Make({4, 2}, {0, 0, 1, 1, 1, 1, 0, 0}))});
  EXPECT_EQ(Result(Conv(padded, 4, 1, {UpdateAfter(padded)})), 4);
}

TEST_P(ReadBeforeWrite, APadOfAMergeIsNotFoldedPastIt) {
  const std::string test = g.Op(
      "Less", {g.Op("RandomUniform", {g.Constant(Vec<int32_t>({}))}, {{"dtype", DT_FLOAT}}), g.Constant(Tensor(0.5F))});
  const std::string ways = g.Op("Switch", {g.Op("Identity", {variable}), test});
  const std::string merged = g.Op("Merge", {std::vector{g.Op("Identity", {ways}), g.Op("Identity", {ways + ":1"})}});
  const std::string padded = g.Op("Pad", {merged, g.Constant(Make({4, 2}, {0, 0, 1, 1, 1, 1, 0, 0}))});
  EXPECT_EQ(Result(Conv(padded, 4, 1, {UpdateAfter(padded)})), 4);
}

TEST_P(ReadBeforeWrite, AConvolutionIsNotMovedPastIt) {
  const std::string biased = g.Op("AddV2", {Conv(variable, 2, 1), g.Constant(Tensor(1.0F))});
  const std::string updated = g.Op("AssignAdd", {variable, g.Constant(Filled(shape, 100))});
  EXPECT_EQ(Result(g.Op("AddV2", {biased, Conv(updated, 2, 1)})), 5 + 404);
}

INSTANTIATE_TEST_SUITE_P(Passes, ReadBeforeWrite, testing::Bool());

}  // namespace
}  // namespace runnel::test
