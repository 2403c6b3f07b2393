#include <thread>

#include "formats/proto_io.h"
#include "runnel/proto/config.pb.h"
#include "safety/support.h"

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
