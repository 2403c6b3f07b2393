
#include "base/error.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};

// Constant weights are packed, and fed ones are not.
TEST(Lstm, ASequenceIsItsSteps) {
  const Tensor x = Random(DT_FLOAT, {4, 9, 30}, 1), start = Random(DT_FLOAT, {9, 70}, 2),
               peep = Random(DT_FLOAT, {70}, 3);
  const Tensor w = Random(DT_FLOAT, {100, 280}, 4, -0.2, 0.2), bias = Random(DT_FLOAT, {280}, 5);
  const Attrs attrs{{"use_peephole", true}, {"cell_clip", 0.9}};
  TestGraph graph(kThreaded);
  const std::string steps = graph.Placeholder(DT_INT64), state = graph.Constant(start), peeps = graph.Constant(peep);
  const std::string node = graph.Op(
      "BlockLSTM",
      {steps, graph.Constant(x), state, state, graph.Constant(w), peeps, peeps, peeps, graph.Constant(bias)}, attrs);
  const Tensor hidden = graph.Run({{steps, Tensor(int64_t{3})}}, {node + ":6"})[0];
  std::vector<Tensor> last(7, start);
  for (int step = 0; step < 3; ++step) {
    last = RunOps("LSTMBlockCell", {x.SubSlice(step), last[1], last[6], w, peep, peep, peep, bias}, attrs);
    EXPECT_TRUE(Near(hidden.SubSlice(step), last[6]));
  }
  EXPECT_TRUE(Near(hidden.SubSlice(3), Zeros(DT_FLOAT, {9, 70})));
  EXPECT_THROW(graph.Run({{steps, Tensor(int64_t{5})}}, {node}), StatusError);
}

}  // namespace
}  // namespace runnel::test
