#include <numeric>
#include <thread>

#include "support/state.h"

namespace runnel::test {
namespace {

const std::vector<DataType> kOneInt = {DT_INT32};

Tensor Range(int64_t count) {
  Dims values(count);
  std::iota(values.begin(), values.end(), 0);
  return IntVector(values, DT_INT32);
}

class IntQueue : public testing::Test {
 protected:
  void Create(const char* op, Attrs attrs, const PartialTensorShape& shape = TensorShape()) {
    attrs.Set("component_types", kOneInt);
    attrs.Set("shapes", std::vector{shape});
    queue_ = g_.Op(op, {}, attrs);
  }
  std::string Put(const char* op, const Tensor& value) { return g_.Op(op, {queue_, std::vector{g_.Constant(value)}}); }
  std::string Take(const char* op, int count) {
    return g_.Op(op, {queue_, g_.Constant(Tensor(count))}, {{"component_types", kOneInt}});
  }

  TestGraph g_;
  std::string queue_;
};

TEST_F(IntQueue, PassesBatchesLargerThanItsCapacityBetweenThreads) {
  Create("FIFOQueueV2", {{"capacity", 3}});
  const std::string put = Put("QueueEnqueueManyV2", Range(200));
  const std::string take = Take("QueueDequeueManyV2", 200);
  const std::jthread producer([&] { RunTarget(g_, put); });
  EXPECT_TRUE(Near(g_.Fetch(take), Range(200)));
}

TEST_F(IntQueue, ClosingEndsAWaitingDequeueAndLosesNothing) {
  Create("FIFOQueue", {});
  RunTarget(g_, Put("QueueEnqueueMany", Range(3)));
  const std::string too_many = Take("QueueDequeueMany", 5);
  const std::string size = g_.Op("QueueSize", {queue_});
  const std::string close = g_.Op("QueueClose", {queue_});
  std::thread consumer([&] { EXPECT_EQ(StatusOfRun(g_, too_many).code(), StatusCode::kOutOfRange); });
  while (ScalarInt(g_.Fetch(size)) > 0) std::this_thread::yield();
  RunTarget(g_, close);
  consumer.join();
  EXPECT_TRUE(Near(g_.Fetch(Take("QueueDequeueUpTo", 5)), Range(3)));
  EXPECT_EQ(StatusOfRun(g_, Put("QueueEnqueue", Tensor(1))).code(), StatusCode::kCancelled);
}

TEST_F(IntQueue, ClosingCanCancelAWaitingEnqueue) {
  Create("FIFOQueueV2", {{"capacity", 2}});
  const std::string put = Put("QueueEnqueueManyV2", Range(3));
  const std::string size = g_.Op("QueueSizeV2", {queue_});
  const std::string close = g_.Op("QueueCloseV2", {queue_}, {{"cancel_pending_enqueues", true}});
  const std::jthread producer([&] { EXPECT_EQ(StatusOfRun(g_, put).code(), StatusCode::kCancelled); });
  while (ScalarInt(g_.Fetch(size)) < 2) std::this_thread::yield();
  RunTarget(g_, close);
}

TEST_F(IntQueue, KeepsItsOwnCopyOfWhatIsFed) {
  Create("FIFOQueueV2", {});
  const std::string input = g_.Placeholder(DT_INT32);
  Tensor reused = Range(2);
  g_.Run({{input, reused}}, {}, {g_.Op("QueueEnqueueManyV2", {queue_, std::vector{input}})});
  SetZero(reused);
  EXPECT_TRUE(Near(g_.Fetch(Take("QueueDequeueManyV2", 2)), Range(2)));
}

TEST_F(IntQueue, PadsEveryDimension) {
  Create("PaddingFIFOQueueV2", {}, {-1, -1});
  RunTarget(g_, Put("QueueEnqueueV2", Make<int>({1, 2}, {1, 2})));
  RunTarget(g_, Put("QueueEnqueueV2", Make<int>({2, 1}, {3, 4})));
  EXPECT_TRUE(Near(g_.Fetch(Take("QueueDequeueManyV2", 2)), Make<int>({2, 2, 2}, {1, 2, 0, 0, 3, 0, 4, 0})));
}

TEST_F(IntQueue, ShufflesAsTensorFlowDoes) {
  Create("RandomShuffleQueueV2", {{"capacity", 20}, {"min_after_dequeue", 2}, {"seed", 7}, {"seed2", 11}});
  RunTarget(g_, Put("QueueEnqueueManyV2", Range(10)));
  EXPECT_TRUE(Near(g_.Fetch(Take("QueueDequeueUpToV2", 7)), Vec<int>({3, 8, 9, 7, 5, 2, 0})));
  RunTarget(g_, g_.Op("QueueCloseV2", {queue_}));
  EXPECT_TRUE(Near(g_.Fetch(Take("QueueDequeueUpToV2", 7)), Vec<int>({4, 6, 1})));
}

TEST(Barrier, GivesCompleteTuplesInTheOrderTheyBegan) {
  TestGraph g;
  const std::vector<DataType> types = {DT_INT32, DT_INT32};
  const std::string barrier =
      g.Op("Barrier", {}, {{"component_types", types}, {"shapes", std::vector<PartialTensorShape>(2, TensorShape())}});
  const auto insert = [&](int component, const char* key, int value) {
    return StatusOfRun(g,
                       g.Op("BarrierInsertMany", {barrier, g.Constant(Vec<tstring>({key})), g.Constant(Vec({value}))},
                            {{"component_index", component}}))
        .code();
  };
  EXPECT_EQ(insert(0, "z", 1), StatusCode::kOk);
  EXPECT_EQ(insert(0, "z", 1), StatusCode::kInvalidArgument);
  EXPECT_EQ(insert(0, "a", 2), StatusCode::kOk);
  EXPECT_EQ(insert(1, "a", 3), StatusCode::kOk);
  RunTarget(g, g.Op("BarrierClose", {barrier}));
  EXPECT_EQ(insert(0, "new", 0), StatusCode::kCancelled);
  EXPECT_EQ(insert(1, "z", 4), StatusCode::kOk);
  const std::string take = g.Op("BarrierTakeMany", {barrier, g.Constant(Tensor(2))}, {{"component_types", types}});
  const std::vector<Tensor> taken = g.Run({}, {take + ":1", take + ":3"});
  EXPECT_TRUE(Near(taken[0], Vec<tstring>({"z", "a"})));
  EXPECT_TRUE(Near(taken[1], Vec<int>({4, 3})));
  EXPECT_EQ(StatusOfRun(g, take).code(), StatusCode::kOutOfRange);
}

TEST(StagingArea, GivesWhatTheSameRunPutsIn) {
  TestGraph g;
  const Attrs area = {{"dtypes", kOneInt}, {"shared_name", "area"}, {"memory_limit", 8}};
  const std::string take = g.Op("Unstage", {}, area);
  const std::string put = g.Op("Stage", {std::vector{g.Constant(Range(2))}}, area);
  EXPECT_TRUE(Near(g.Run({}, {take}, {put})[0], Range(2)));
  EXPECT_EQ(StatusOfRun(g, g.Op("Stage", {std::vector{g.Constant(Range(3))}}, area)).code(),
            StatusCode::kResourceExhausted);
}

TEST(StagingArea, JoinsComponentsUnderAKey) {
  TestGraph g;
  const Attrs area = {{"dtypes", std::vector{DT_INT32, DT_INT32}}, {"shared_name", "area"}};
  const auto put = [&](int64_t key, int component, int value) {
    RunTarget(
        g, g.Op("OrderedMapStage",
                {g.Constant(Tensor(key)), g.Constant(Vec({component})), std::vector{g.Constant(Tensor(value))}}, area));
  };
  put(1, 0, 10);
  put(7, 1, 71);
  put(7, 0, 70);
  EXPECT_EQ(ScalarInt(g.Fetch(g.Op("OrderedMapIncompleteSize", {}, area))), 1);
  const std::string take = g.Op("OrderedMapUnstageNoKey", {g.Constant(Vec({0, 1}))}, area);
  const std::vector<Tensor> taken = g.Run({}, {take, take + ":1", take + ":2"});
  EXPECT_EQ(Dims({ScalarInt(taken[0]), ScalarInt(taken[1]), ScalarInt(taken[2])}), Dims({7, 70, 71}));
}

TEST(Datasets, IterateOnceForEachInitialization) {
  TestGraph g;
  const std::vector<PartialTensorShape> shapes = {{2}};
  const std::string dataset = g.Op("TensorDataset", {std::vector{g.Constant(Range(2))}}, {{"output_shapes", shapes}});
  const std::string iterator = g.Op(
      "Iterator", {}, {{"output_types", kOneInt}, {"output_shapes", shapes}, {"shared_name", ""}, {"container", ""}});
  const std::string next = g.Op("IteratorGetNext", {iterator}, {{"output_types", kOneInt}, {"output_shapes", shapes}});
  const std::string start = g.Op("MakeIterator", {dataset, iterator});
  EXPECT_EQ(StatusOfRun(g, next).code(), StatusCode::kFailedPrecondition);
  for (int pass = 0; pass < 2; ++pass) {
    RunTarget(g, start);
    EXPECT_TRUE(Near(g.Fetch(next), Range(2)));
    EXPECT_EQ(StatusOfRun(g, next).code(), StatusCode::kOutOfRange);
  }
}

}  // namespace
}  // namespace runnel::test
