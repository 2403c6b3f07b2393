// Recurrent loops in their usual spellings.

#include "compiler/model.h"
#include "runnel/status.h"

namespace runnel::test {
namespace {

constexpr int32_t kTurns = 6;
constexpr int64_t kFeatures = 5;

// From an input and two states, the next two states; the first is the output.
using CellFunction = Names (*)(Model&, const Name& x, const Name& h, const Name& c, int64_t width);

Name Dense(Model& m, const Name& x, int64_t depth, int64_t width) {
  return m.Op("BiasAdd", {m.MatMul(x, m.Weights({depth, width})), m.Weights({width})});
}
Name Sigmoid(Model& m, const Name& x) { return m.Op("Sigmoid", {x}); }
Name Tanh(Model& m, const Name& x) { return m.Op("Tanh", {x}); }
Name Concat(Model& m, const Name& a, const Name& b) { return m.Op("ConcatV2", {Names{a, b}, m.Int(1)}); }

Names Gates(Model& m, const Name& sums, const Name& c) {
  const Names z = m.Split(sums, 4);
  const Name next = m.Add(m.Mul(Sigmoid(m, z[1]), c), m.Mul(Sigmoid(m, z[0]), Tanh(m, z[2])));
  return {m.Mul(Sigmoid(m, z[3]), Tanh(m, next)), next};
}

Names KerasLstm(Model& m, const Name& x, const Name& h, const Name& c, int64_t width) {
  return Gates(m, m.Add(Dense(m, x, kFeatures, 4 * width), m.MatMul(h, m.Weights({width, 4 * width}))), c);
}

Names ConcatenatingLstm(Model& m, const Name& x, const Name& h, const Name& c, int64_t width) {
  return Gates(m, Dense(m, Concat(m, x, h), kFeatures + width, 4 * width), c);
}

// The second product waits for the first.
Names ConcatenatingGru(Model& m, const Name& x, const Name& h, const Name& c, int64_t width) {
  const Names gates = m.Split(Sigmoid(m, Dense(m, Concat(m, x, h), kFeatures + width, 2 * width)), 2);
  const Name candidate = Tanh(m, Dense(m, Concat(m, x, m.Mul(gates[0], h)), kFeatures + width, width));
  return {m.Add(m.Mul(gates[1], h), m.Mul(m.Sub(m.Float(1), gates[1]), candidate)), c};
}

// Two simple cells, one on the other, that swap their states.
Names StackedCells(Model& m, const Name& x, const Name& h, const Name& c, int64_t width) {
  const Name lower = Tanh(m, m.Add(Dense(m, x, kFeatures, width), m.Mul(m.Float(0.1F), Dense(m, h, width, width))));
  return {m.Add(lower, m.Mul(m.Float(0.1F), Dense(m, Concat(m, lower, c), 2 * width, width))), h};
}

// No _Recurrence has a softmax.
Names UnusualCell(Model& m, const Name& x, const Name& h, const Name& c, int64_t width) {
  return KerasLstm(m, x, m.Op("Softmax", {h}), c, width);
}

struct Layer {
  CellFunction cell;
  int64_t batch = 2;
  int64_t width = 19;
  bool masked = false;
  int32_t turns = kTurns;
};

Names WithLists(Model& m, const Layer& layer) {
  const Attrs floats = {{"element_dtype", DT_FLOAT}};
  const Name any = m.Int(-1);
  const Name inputs = m.Op("TensorListFromTensor", {m.Input({kTurns, layer.batch, kFeatures}), any});
  const Name masks = m.Op("TensorListFromTensor", {m.Mask({kTurns, layer.batch, 1}), any});
  const Names initial = {m.Input({layer.batch, layer.width}), m.Input({layer.batch, layer.width}),
                         m.Op("TensorListReserve", {any, m.Int(layer.turns)}, floats)};
  const Names last = m.While(m.Int(layer.turns), initial, [&](const Name& turn, const Names& carried) {
    Names next =
        layer.cell(m, m.Op("TensorListGetItem", {inputs, turn, any}, floats), carried[0], carried[1], layer.width);
    for (int i = 0; i < 2 && layer.masked; ++i) {
      const Name mask = m.Op("TensorListGetItem", {masks, turn, any}, {{"element_dtype", DT_BOOL}});
      next[i] = m.Op("SelectV2", {m.Op("Tile", {mask, m.Ints({1, i == 0 ? 1 : layer.width})}), next[i], carried[i]});
    }
    next.push_back(m.Op("TensorListSetItem", {carried[2], turn, next[0]}));
    return next;
  });
  return {m.Op("TensorListStack", {last[2], any}, floats), last[1]};
}

Name WithArrays(Model& m, const Name& x, const Layer& layer) {
  const Attrs floats = {{"dtype", DT_FLOAT}};
  const auto indices = [&](const Name& size) { return m.Op("Range", {m.Int(0), size, m.Int(1)}); };
  const Name turns = m.Op("GatherV2", {m.Op("Shape", {x}), m.Int(0), m.Int(0)});
  const Name inputs = m.Op("TensorArrayV3", {turns}, floats);
  const Name outputs = m.Op("TensorArrayV3", {turns}, floats);
  const Name filled = m.Op("TensorArrayScatterV3", {inputs, indices(turns), x, inputs + ":1"});
  const Names initial = {m.Input({layer.batch, layer.width}), m.Input({layer.batch, layer.width}), outputs + ":1"};
  const Names last = m.While(turns, initial, [&](const Name& turn, const Names& carried) {
    Names next =
        layer.cell(m, m.Op("TensorArrayReadV3", {inputs, turn, filled}, floats), carried[0], carried[1], layer.width);
    next.push_back(m.Op("TensorArrayWriteV3", {outputs, turn, next[0], carried[2]}));
    return next;
  });
  return m.Op("TensorArrayGatherV3", {outputs, indices(m.Op("TensorArraySizeV3", {outputs, last[2]})), last[2]},
              floats);
}

TEST(Loops, UsualCellsAreOneStep) {
  for (const CellFunction cell : {KerasLstm, ConcatenatingLstm, ConcatenatingGru, StackedCells}) {
    // Alone, shared by rows, and shared by columns.
    for (const Layer& layer : {Layer{cell, 1, 3}, Layer{cell, 7, 40, true}, Layer{cell, 1, 200, true}}) {
      const auto steps = ExpectSameWithPasses([&](Model& m) { return WithLists(m, layer); });
      EXPECT_EQ(steps.count("_Recurrence"), 1);
      EXPECT_EQ(steps.count("Less") + steps.count("TensorListStack"), 0);
    }
  }
}

TEST(Loops, WeightsBeyondTheCache) {
  EXPECT_EQ(
      ExpectSameWithPasses([](Model& m) { return WithLists(m, {KerasLstm, 2, 300, false, 3}); }).count("_Recurrence"),
      1);
}

TEST(Loops, ThatNeverRunNeedNothingOfWhatTheyWouldRead) {
  ExpectSameWithPasses([](Model& m) {
    const Name any = m.Int(-1);
    const Name images = m.Op("TensorListFromTensor", {m.Input({3, 1, 1, 1, 2}), any});
    return m.While(m.Feed(Tensor(0)), {m.Float(1)}, [&](const Name& turn, const Names& carried) {
      const Name image = m.Op("TensorListGetItem", {images, turn, any}, {{"element_dtype", DT_FLOAT}});
      const Name features = m.Op("Sum", {m.Conv(image, m.Weights({3, 3, 2, 2}), "VALID"), m.Ints({0, 1, 2, 3})});
      return Names{m.Add(carried[0], features)};
    });
  });
}

TEST(Loops, ThatNeverRunLeaveItemsTheirDeclaredShape) {
  ExpectSameWithPasses([](Model& m) -> Names {
    const Attrs floats = {{"element_dtype", DT_FLOAT}};
    const Name x = m.Op("Slice", {m.Input({9}), m.Ints({0}), m.Feed(IntVector({5}, DT_INT32))});
    const Names last = m.While(m.Feed(Tensor(0)), {m.Op("TensorListReserve", {m.Ints({3}), m.Int(2)}, floats)},
                               [&](const Name& turn, const Names& carried) {
                                 return Names{m.Op("TensorListSetItem", {carried[0], turn, x})};
                               });
    return {m.Op("Shape", {m.Op("TensorListStack", {last[0], m.Int(-1)}, floats)})};
  });
}

TEST(Loops, FuseWhatGrowsInThem) {
  const auto steps = ExpectSameWithPasses([](Model& m) {
    return m.While(m.Int(5), {m.Input({1, 16}), m.Input({2, 16})}, [&](const Name& /*turn*/, const Names& carried) {
      const Name cache = m.Concat({carried[1], carried[0]}, 0);
      const Name scores = m.Op("MatMul", {carried[0], cache}, {{"transpose_b", true}});
      return Names{Tanh(m, Dense(m, m.MatMul(m.Op("Softmax", {scores}), cache), 16, 16)), cache};
    });
  });
  EXPECT_EQ(steps.count("_Attention"), 5);
  EXPECT_EQ(steps.count("_Product"), 5);
}

TEST(Loops, IndependentLayersShareAStep) {
  const auto steps = ExpectSameWithPasses([](Model& m) {
    Names results = WithLists(m, {KerasLstm, 1, 70});
    results[0] = m.Op("ReverseV2", {Tanh(m, results[0]), m.Ints({0})});
    const Names others = WithLists(m, {ConcatenatingGru, 1, 80, true});
    results.insert(results.end(), others.begin(), others.end());
    return results;
  });
  EXPECT_EQ(steps.count("_Recurrence"), 1);
}

TEST(Loops, StackedLayersOnTensorArrays) {
  const auto steps = ExpectSameWithPasses([](Model& m) {
    const Name lower = WithArrays(m, m.Input({kTurns, 2, kFeatures}), {ConcatenatingGru, 2, kFeatures});
    return Names{WithArrays(m, lower, {ConcatenatingLstm})};
  });
  EXPECT_EQ(steps.count("_Recurrence"), 2);
  EXPECT_EQ(steps.count("TensorArrayV3"), 0);
}

TEST(Loops, OtherCellsStillHaveTheirInputProjectedOnce) {
  const auto steps = ExpectSameWithPasses([](Model& m) { return WithLists(m, {UnusualCell}); });
  EXPECT_EQ(steps.count("MatMul") + steps.count("_Product"), 1 + kTurns);
  EXPECT_EQ(steps.count("TensorListGetItem") + steps.count("Split"), 0);
}

TEST(Loops, UnrolledCellsHaveTheirInputProjectedOnce) {
  for (const int axis : {0, 1}) {
    const auto steps = ExpectSameWithPasses([&](Model& m) {
      const Name items = m.Op("Unpack", {m.Input({kTurns, kTurns, kFeatures})}, {{"num", kTurns}, {"axis", axis}});
      const Name weights = m.Weights({kFeatures + 9, 4 * 9});
      Names state = {m.Input({kTurns, 9}), m.Input({kTurns, 9})};
      for (int turn = 0; turn < kTurns; ++turn)
        state = Gates(m, m.MatMul(Concat(m, items + ":" + std::to_string(turn), state[0]), weights), state[1]);
      return state;
    });
    EXPECT_EQ(steps.count("MatMul") + steps.count("_Product"), 1 + kTurns);
    EXPECT_EQ(steps.count("ConcatV2"), 0);
  }
}

TEST(Loops, ReadingPastTheEndFails) {
  Model m({});
  const Names fetches = WithLists(m, {.cell = KerasLstm, .turns = kTurns + 1});
  EXPECT_THROW(m.Run(fetches), StatusError);
}

}  // namespace
}  // namespace runnel::test
