// No node of a partial run runs twice.

#include "api/c/client.h"
#include "runtime/graph_text.h"

namespace runnel::test::text {
namespace {

class PartialRunTest : public CApiTest {
 protected:
  ~PartialRunTest() override { TF_DeletePRunHandle(handle_); }

  // Adds inputs x and y, and a variable h at zero.
  void Begin(Names nodes, const Names& fetches) {
    nodes.insert(nodes.end(),
                 {Input("x"), Input("y"), Handle("h"), Number("zero", 0),
                  Access("init", "AssignVariableOp", {"h", "zero"}), Access("count", "ReadVariableOp", {"h"})});
    Import(Graph(nodes));
    Run("^init");
    Restart(fetches);
  }

  void Restart(const Names& fetches) {
    TF_DeletePRunHandle(handle_);
    const TF_Output feeds[] = {Find("x"), Find("y")};
    std::vector<TF_Output> outputs;
    for (const std::string& fetch : fetches) outputs.push_back(Find(fetch));
    TF_SessionPRunSetup(Session(), feeds, 2, outputs.data(), static_cast<int>(outputs.size()), nullptr, 0, &handle_,
                        status);
    ASSERT_TRUE(Gave(TF_OK));
  }

  // Overwrites the feed and the result afterwards, as their owner may.
  Floats Step(std::string_view feed, float value, std::string_view fetch) {
    const TF_Output input = Find(feed);
    const TF_Output output = Find(fetch);
    const CTensor fed = FloatTensor({value}, true);
    TF_Tensor* const values[] = {fed};
    TF_Tensor* result = nullptr;
    TF_SessionPRun(session, handle_, &input, values, feed.empty() ? 0 : 1, &output, &result, 1, nullptr, 0, status);
    const CTensor owner(result);
    const Floats got = FloatsOf(result);
    *static_cast<float*>(TF_TensorData(fed)) = -1000;
    if (result != nullptr) *static_cast<float*>(TF_TensorData(result)) = -1000;
    return got;
  }

  // Counts i down from x, adding 1 to h and `step` to a sum in each iteration.
  static Names Loop(const std::string& step) {
    const auto enter = [](std::string_view name, const std::string& input, bool constant,
                          const std::string& type = kFloat) {
      return Node(name, "Enter", {input},
                  {{"T", type}, {"frame_name", "s: 'loop'"}, {"is_constant", constant ? "b: true" : "b: false"}});
    };
    const AttrTexts pair = {{"T", kFloat}, {"N", "i: 2"}};
    return {enter("i0", "x", false),
            enter("s0", "zero", false),
            enter("step", step, true),
            enter("inner_h", "h", true, "type: DT_RESOURCE"),
            Node("i", "Merge", {"i0", "i_next"}, pair),
            Node("s", "Merge", {"s0", "s_next"}, pair),
            Number("limit", 0, {"^i"}),
            Node("more", "Greater", {"i", "limit"}),
            Node("test", "LoopCond", {"more"}, {}),
            Node("i_way", "Switch", {"i", "test"}),
            Node("s_way", "Switch", {"s", "test"}),
            Node("i_in", "Identity", {"i_way:1"}),
            Number("one", 1, {"^i_in"}),
            Access("bump", "AssignAddVariableOp", {"inner_h", "one"}),
            Node("less", "Sub", {"i_in", "one", "^bump"}),
            Node("added", "AddV2", {"s_way:1", "step"}),
            Node("i_next", "NextIteration", {"less"}),
            Node("s_next", "NextIteration", {"added"}),
            Node("i_end", "Exit", {"i_way"}),
            Node("s_end", "Exit", {"s_way"})};
  }

 private:
  const char* handle_ = nullptr;
};

TEST_F(PartialRunTest, ABranchIsComputedOnceThoughItWaitsForAFeed) {
  const AttrTexts pair = {{"T", kFloat}, {"N", "i: 2"}};
  Begin({Node("p", "Greater", {"x", "zero"}), Node("way", "Switch", {"x", "p"}),
         Access("bump", "AssignAddVariableOp", {"h", "way:1"}), Node("shared", "Square", {"way:1", "^bump"}),
         Node("a", "Merge", {"way:0", "shared"}, pair), Node("late", "AddV2", {"shared", "y", "^bump"}),
         Node("b", "Merge", {"late", "way:0"}, pair)},
        {"a", "b"});
  EXPECT_EQ(Step("x", 3, "a"), Floats{9});
  EXPECT_EQ(Step("y", 1, "b"), Floats{10});
  EXPECT_EQ(Run("count"), Floats{3});

  Restart({"a", "b"});
  EXPECT_EQ(Step("x", -2, "a"), Floats{-2});
  EXPECT_EQ(Step("y", 1, "b"), Floats{-2});
  EXPECT_EQ(Run("count"), Floats{3});
}

TEST_F(PartialRunTest, AControlEdgeDoesNotRepeatItsSource) {
  Begin({Access("bump", "AssignAddVariableOp", {"h", "x"}), Node("a", "Identity", {"x", "^bump"}),
         Node("b", "AddV2", {"a", "y", "^bump"})},
        {"a", "b"});
  EXPECT_EQ(Step("x", 3, "a"), Floats{3});
  EXPECT_EQ(Step("y", 1, "b"), Floats{4});
  EXPECT_EQ(Run("count"), Floats{3});
}

TEST_F(PartialRunTest, NorDoesAReference) {
  Begin({Node("v", "VariableV2", {}, {{"dtype", kFloat}, {"shape", "shape {}"}}), Node("set", "Assign", {"v", "x"}),
         Node("a", "AssignAdd", {"set", "x"}), Node("b", "AssignAdd", {"a", "y"})},
        {"a", "b"});
  EXPECT_EQ(Step("x", 3, "a"), Floats{6});
  EXPECT_EQ(Step("y", 1, "b"), Floats{7});
  EXPECT_EQ(Run("v"), Floats{7});
}

TEST_F(PartialRunTest, ALoopIsComputedOnce) {
  Begin(Loop("x"), {"i_end", "s_end"});
  EXPECT_EQ(Step("x", 4, "i_end"), Floats{0});
  EXPECT_EQ(Step("y", 0, "s_end"), Floats{16});
  EXPECT_EQ(Run("count"), Floats{4});
}

TEST_F(PartialRunTest, ALoopWithEffectsNeedsAllItsFeeds) {
  Begin(Loop("y"), {"i_end", "s_end"});
  Step("x", 4, "i_end");
  EXPECT_TRUE(Gave(TF_INVALID_ARGUMENT, "needs y:0"));
  EXPECT_EQ(Run("count"), Floats{0});
}

}  // namespace
}  // namespace runnel::test::text
