// A step that waits must not hold up the part of its own run that would release it.

#include "api/c/client.h"
#include "runnel/proto/config.pb.h"
#include "runtime/graph_text.h"

namespace runnel::test::text {
namespace {

const std::string kOneFloat = Types({"FLOAT"});

std::string Queue(std::string_view name) {
  return Node(name, "FIFOQueueV2", {},
              {{"component_types", kOneFloat}, {"shapes", "list { shape {} }"}, {"capacity", "i: 1"}});
}
std::string Put(std::string_view name, const Names& inputs, std::string_view op = "QueueEnqueueV2") {
  return Node(name, op, inputs, {{"Tcomponents", kOneFloat}});
}
std::string Get(std::string_view name, const Names& inputs, std::string_view op = "QueueDequeueV2") {
  return Node(name, op, inputs, {{"component_types", kOneFloat}});
}

class WaitingTest : public CApiTest {
 protected:
  // So that a fault fails the test instead of hanging it.
  void SetUp() override { SetTimeout(20000); }
  void SetTimeout(int milliseconds) {
    ConfigProto config;
    config.set_operation_timeout_in_ms(milliseconds);
    const std::string bytes = Serialize(config);
    TF_SetConfig(options, bytes.data(), bytes.size(), status);
  }
};

TEST_F(WaitingTest, AFullQueueTakesAPutBesideAGet) {
  Import(Graph(
      {Input("x"), Queue("q"), Put("put", {"q", "x"}), Get("get", {"q"}), Node("both", "Identity", {"get", "^put"})}));
  Run("^put", {1});
  EXPECT_EQ(Run("both", {2}), Floats{1});
  EXPECT_EQ(Run("get"), Floats{2});
  EXPECT_EQ(Run("both", {3}), Floats{3});
}

TEST_F(WaitingTest, SoDoesAFullStagingArea) {
  const AttrTexts area = {{"dtypes", kOneFloat}, {"capacity", "i: 1"}, {"shared_name", "s: 'area'"}};
  Import(Graph({Input("x"), Node("put", "Stage", {"x"}, area), Node("get", "Unstage", {}, area),
                Node("both", "Identity", {"get", "^put"})}));
  Run("^put", {1});
  EXPECT_EQ(Run("both", {2}), Floats{1});
  EXPECT_EQ(Run("get"), Floats{2});
}

TEST_F(WaitingTest, ABatchPassesThroughASmallerQueue) {
  Import(
      Graph({Input("x"), Queue("q"), Put("put", {"q", "x"}, "QueueEnqueueManyV2"), Literal("n", "INT32", "int_val: 4"),
             Get("get", {"q", "n"}, "QueueDequeueManyV2"), Node("both", "Identity", {"get", "^put"})}));
  EXPECT_EQ(Run("both", {1, 2, 3, 4}), (Floats{1, 2, 3, 4}));
}

TEST_F(WaitingTest, ARingOfQueuesTurnsWhereverItsItemIs) {
  Import(Graph({Input("x"), Queue("a"), Queue("b"), Put("fill_a", {"a", "x"}), Put("fill_b", {"b", "x"}),
                Get("from_a", {"a"}), Get("from_b", {"b"}), Node("squared", "Square", {"from_a"}),
                Node("negated", "Neg", {"from_b"}), Put("to_b", {"b", "squared"}), Put("to_a", {"a", "negated"}),
                Node("turn", "NoOp", {"^to_a", "^to_b"}, {})}));
  Run("^fill_a", {3});
  Run("^turn");
  EXPECT_EQ(Run("from_a"), Floats{-9});
  Run("^fill_b", {3});
  Run("^turn");
  EXPECT_EQ(Run("from_b"), Floats{9});
}

TEST_F(WaitingTest, WhatFollowsAPutStaysBehindIt) {
  Import(Graph({Input("x"), Queue("q"), Handle("h"), Put("put", {"q", "x"}), Get("get", {"q", "^early"}),
                Access("late", "AssignVariableOp", {"h", "x", "^put"}), Number("five", 5),
                Access("early", "AssignVariableOp", {"h", "five"}),
                Access("read", "ReadVariableOp", {"h", "^late", "^get"})}));
  Run("^put", {1});
  EXPECT_EQ(Run("read", {2}), Floats{2});
}

TEST_F(WaitingTest, TwoLoopsProduceAndConsume) {
  const AttrTexts arguments = {{"i", "FLOAT"}, {"sum", "FLOAT"}, {"q", "RESOURCE"}};
  const std::string one = Number("one", 1);
  const std::string next = Node("next", "Sub", {"i", "one:output:0"});
  const auto loop = [](std::string_view name, std::string_view body) {
    return Node(name, "While", {"x", "zero", "q"},
                {{"T", Types({"FLOAT", "FLOAT", "RESOURCE"})}, {"cond", Func("Test")}, {"body", Func(body)}});
  };
  Import(Graph({Input("x"), Number("zero", 0), Queue("q"), loop("producer", "Produce"), loop("consumer", "Consume"),
                Node("total", "Identity", {"consumer:1", "^producer"})},
               {Function("Test", arguments, {{"i", "FLOAT"}}, {}),
                Function("Produce", arguments, {{"next:z:0", "FLOAT"}, {"sum", "FLOAT"}, {"q", "RESOURCE"}},
                         {one, next, Put("put", {"q", "i"})}, {"put"}),
                Function("Consume", arguments, {{"next:z:0", "FLOAT"}, {"more:z:0", "FLOAT"}, {"q", "RESOURCE"}},
                         {one, next, Get("get", {"q"}), Node("more", "AddV2", {"sum", "get:components:0"})})}));
  EXPECT_EQ(Run("total", {100}), Floats{5050});
}

TEST_F(WaitingTest, AFailureEndsTheWaitsOfItsRun) {
  Import(Graph({Input("x"), Queue("q"), Queue("closed"), Node("close", "QueueCloseV2", {"closed"}, {}),
                Put("put", {"q", "x"}), Get("get", {"q"}), Get("fails", {"closed"}),
                Node("both", "Identity", {"fails", "^put"})}));
  Run("^close");
  Run("^put", {1});
  Run("both", {2});
  EXPECT_TRUE(Gave(TF_OUT_OF_RANGE, "'fails'"));
  EXPECT_EQ(Run("get"), Floats{1});
}

TEST_F(WaitingTest, ARunThatCannotGoOnTimesOut) {
  SetTimeout(50);
  Import(Graph(
      {Queue("a"), Queue("b"), Get("first", {"a"}), Get("second", {"b"}), Node("sum", "AddV2", {"first", "second"})}));
  Run("sum");
  EXPECT_TRUE(Gave(TF_DEADLINE_EXCEEDED));
}

}  // namespace
}  // namespace runnel::test::text
