#include <thread>

#include "formats/proto_io.h"
#include "runnel/proto/config.pb.h"
#include "runtime/graph_text.h"
#include "safety/support.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

// Runs that never end by themselves. Each first adds to a queue, so that a test can tell that it has begun.
class Stopping : public testing::TestWithParam<std::string> {
 protected:
  Stopping() {
    TestGraph g;
    const std::vector<DataType> ints = {DT_INT32};
    const std::string begun = g.Op("FIFOQueueV2", {}, {{"component_types", ints}});
    one_ = g.Constant(Tensor(1));
    const std::string begin = g.Op("QueueEnqueueV2", {begun, std::vector{one_}});
    await_begin_ = g.Op("QueueDequeueV2", {begun}, {{"component_types", ints}});
    if (GetParam() == "loop") {
      AddFunctions(g, IntFunction("Same", "", "x") + IntFunction("Negated", kNegateNode, "n:y:0"));
      const Attrs loop = {{"cond", FunctionAttr{"Same"}}, {"body", FunctionAttr{"Negated"}}};
      endless_ = g.Op("QueueEnqueueV2", {begun, std::vector{g.Op("While", {std::vector{one_}}, loop, {begin})}});
    } else {
      const std::string empty = g.Op("FIFOQueueV2", {}, {{"component_types", ints}});
      endless_ = g.Op("QueueDequeueV2", {empty}, {{"component_types", ints}}, {begin});
    }
    graph_def_ = SerializedGraph(g);
  }

  void ExpectUsable(const CSession& session) const { EXPECT_EQ(ScalarInt(session.Fetch(one_)), 1); }

  std::string graph_def_;
  std::string one_, endless_, await_begin_;
};

INSTANTIATE_TEST_SUITE_P(Endless, Stopping, testing::Values("loop", "dequeue"));

TEST_P(Stopping, TheSessionsTimeoutEndsEachRun) {
  for (const int threads : {1, 3}) {
    const CSession session(graph_def_, [&](TF_SessionOptions* options) {
      RunnelSetThreads(options, threads);
      RunnelSetTimeout(options, 10);
    });
    for (int run = 0; run < 2; ++run) EXPECT_TRUE(Says(session.Try(endless_), StatusCode::kDeadlineExceeded));
  }
}

// The loop becomes one kernel, and without its timeout would take hours.
TEST(StoppingOneStep, ACountedLoopHeedsItsTimeout) {
  const text::AttrTexts arguments = {{"i", "INT32"}, {"x", "FLOAT"}};
  const text::AttrTexts ints = {{"T", "type: DT_INT32"}};
  const text::Names test = {text::Literal("end", "INT32", "int_val: 2000000000"),
                            text::Node("less", "Less", {"i", "end:output:0"}, ints)};
  const text::Names body = {
      text::Literal("one", "INT32", "int_val: 1"), text::Node("next", "AddV2", {"i", "one:output:0"}, ints),
      text::Literal("w", "FLOAT", "tensor_shape { dim { size: 256 } dim { size: 256 } } float_val: 0.01"),
      text::Node("product", "MatMul", {"x", "w:output:0"}), text::Node("state", "Tanh", {"product:product:0"})};
  for (const int threads : {1, 2}) {
    TestGraph g({.threads = threads});
    AddFunctions(g, Format("function {{ {} }} function {{ {} }}",
                           text::Function("Test", arguments, {{"less:z:0", "BOOL"}}, test),
                           text::Function("Body", arguments, {{"next:z:0", "INT32"}, {"state:y:0", "FLOAT"}}, body)));
    const std::string x = g.Placeholder(DT_FLOAT);
    const std::string y = g.Op("While", {std::vector{g.Constant(Tensor(0)), x}},
                               {{"cond", FunctionAttr{"Test"}}, {"body", FunctionAttr{"Body"}}});
    for (const int64_t rows : {1, 4}) {
      const Status status =
          Catch([&] { g.impl().Run({{x, Random(DT_FLOAT, {rows, 256}, 1)}}, {y + ":1"}, {}, {.timeout_ms = 50}); });
      EXPECT_TRUE(Says(status, StatusCode::kDeadlineExceeded));
    }
  }
}

// A run that is cancelled from the start compiles only for the time that every run is granted.
TEST(StoppingOneStep, FoldingStopsAndTheNextRunGoesOnFromThere) {
  TestGraph g;
  const Tensor identity = RunOp("Diag", {RunOp("OnesLike", {Zeros(DT_DOUBLE, {200})})});
  const std::string unit = g.Constant(identity);
  std::string y = unit;
  for (int i = 0; i < 600; ++i) y = g.Op("MatMul", {y, unit});
  y = g.Op("Sum", {y, g.Constant(Vec({0, 1}))});
  const std::atomic<bool> cancelled = true;
  int runs = 1;
  // With everything folded, no step is left to be cancelled.
  while (!Catch([&] { g.impl().Run({}, {y}, {}, {.cancelled = &cancelled}); }).ok()) ASSERT_LT(++runs, 600);
  EXPECT_GT(runs, 1);
  EXPECT_TRUE(Near(g.Fetch(y), Tensor(200.0)));
}

TEST_P(Stopping, ARunsTimeoutLeavesTheSessionUsable) {
  const CSession session(graph_def_);
  RunOptions options;
  options.set_timeout_in_ms(10);
  EXPECT_TRUE(Says(session.Try(endless_, {}, {.run_options = Serialize(options)}), StatusCode::kDeadlineExceeded));
  ExpectUsable(session);
}

TEST_P(Stopping, ClosingCancelsEveryRun) {
  const CSession session(graph_def_);
  std::vector<std::jthread> runs;
  for (int run = 0; run < 3; ++run) {
    runs.emplace_back([&] { EXPECT_TRUE(Says(session.Try(endless_), StatusCode::kCancelled)); });
    session.Fetch(await_begin_);
  }
  CheckedCall([&](TF_Status* status) { TF_CloseSession(session.session(), status); });
  EXPECT_TRUE(Says(session.Try(one_), StatusCode::kCancelled));
}

TEST_P(Stopping, ACancellationEndsOnlyItsOwnRun) {
  const CSession session(graph_def_);
  const std::shared_ptr<RunnelCancellation> first(RunnelNewCancellation(), RunnelDeleteCancellation);
  const std::shared_ptr<RunnelCancellation> second(RunnelNewCancellation(), RunnelDeleteCancellation);
  std::atomic<int> ended{0};
  const auto start = [&](const RunnelCancellation* cancellation) {
    std::thread run([&, cancellation] {
      EXPECT_TRUE(Says(session.Try(endless_, {}, {.cancellation = cancellation}), StatusCode::kCancelled));
      ++ended;
    });
    session.Fetch(await_begin_);
    return run;
  };
  std::thread cancelled = start(first.get());
  std::thread other = start(second.get());
  RunnelCancel(first.get());
  cancelled.join();
  ExpectUsable(session);
  EXPECT_EQ(ended, 1);
  RunnelCancel(second.get());
  other.join();
}

}  // namespace
}  // namespace runnel::test
