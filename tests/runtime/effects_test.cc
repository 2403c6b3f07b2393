// Which effects of a function run. Each adds its own bit to a variable, and the sums are those of TensorFlow 2.19.1.

#include "api/c/client.h"
#include "runtime/graph_text.h"

namespace runnel::test::text {
namespace {

constexpr int kDangling = 1;
constexpr int kControlOutput = 2;
constexpr int kBehindSecond = 4;
constexpr int kBehindFirst = 8;
constexpr int kBehindArgument = 32;  // Of the second, which only the second result needs.
constexpr int kAll = kDangling + kControlOutput + kBehindSecond + kBehindFirst + kBehindArgument;
constexpr int kAllDeclared = kAll - kDangling;

const AttrTexts kArguments = {{"x", "FLOAT"}, {"y", "FLOAT"}, {"h", "RESOURCE"}};

void AddEffect(Names& nodes, int bit, bool in_function = true) {
  nodes.push_back(Number(Format("c{}", bit), bit));
  nodes.push_back(
      Access(Format("e{}", bit), "AssignAddVariableOp", {"h", Format("c{}{}", bit, in_function ? ":output:0" : "")}));
}

Names Functions() {
  Names nodes = {Number("one", 1), Node("a", "AddV2", {"x", "one:output:0", "^e8"}),
                 Node("b", "AddV2", {"y", "one:output:0", "^e4"})};
  for (const int bit : {kDangling, kControlOutput, kBehindSecond, kBehindFirst}) AddEffect(nodes, bit);
  return {
      Function("F", kArguments, {{"a:z:0", "FLOAT"}, {"b:z:0", "FLOAT"}, {"h", "RESOURCE"}}, nodes, {"e2"}),
      Function("Test", kArguments, {{"l:z:0", "BOOL"}}, {Number("one", 1), Node("l", "Less", {"x", "one:output:0"})})};
}

struct Case {
  std::string op;
  bool lowered;
  int first_read;     // When something reads only its first result.
  int awaited;        // When something only has a control edge from it.
  int named;          // When the run fetches its first output, or has it as a target.
  int inside_a_call;  // As `first_read`, where the node stands in a called function.
};

// Adds the node "call" with what it needs. `output` ends the names of constants' tensors.
void AddCaller(Names& nodes, const Case& c, bool in_function) {
  const std::string output = in_function ? ":output:0" : "";
  AddEffect(nodes, kBehindArgument, in_function);
  nodes.push_back(Node("y", "Identity", {"x", "^e32"}));
  const std::string types = Types({"FLOAT", "FLOAT", "RESOURCE"});
  Names inputs = {"x", "y" + output, "h"};
  AttrTexts attrs = {{"Tin", types}, {"Tout", types}};
  if (c.op == "If" || c.op == "Case") {
    nodes.push_back(Literal("way", "INT32", "int_val: 1"));
    inputs.insert(inputs.begin(), "way" + output);
  }
  if (c.op == "If")
    attrs.insert(attrs.end(), {{"Tcond", "type: DT_INT32"}, {"then_branch", Func("F")}, {"else_branch", Func("F")}});
  if (c.op == "Case") attrs.emplace_back("branches", Format("list {{ {0} {0} }}", Func("F")));
  if (c.op == "StatefulPartitionedCall") attrs.emplace_back("f", Func("F"));
  if (c.op == "While") attrs = {{"T", types}, {"cond", Func("Test")}, {"body", Func("F")}};
  if (c.op == "F") attrs.clear();
  if (c.lowered) attrs.emplace_back("_lower_using_switch_merge", "b: true");
  nodes.push_back(Node("call", c.op, inputs, attrs));
}

Names Frame() {
  return {Input("x"),
          Handle("h"),
          Number("zero", 0),
          Access("init", "AssignVariableOp", {"h", "zero"}),
          Access("sum", "ReadVariableOp", {"h"}),
          Node("first", "Identity", {"call"}),
          Node("after", "Identity", {"x", "^call"})};
}

class EffectsTest : public CApiTest {
 protected:
  int EffectsOf(std::string_view tensor, float x = 0) {
    Run("^init");
    Run(tensor, {x});
    EXPECT_TRUE(Gave(TF_OK));
    return static_cast<int>(Run("sum").at(0));
  }
};

class CallerTest : public EffectsTest, public testing::WithParamInterface<Case> {};

TEST_P(CallerTest, InTheGraph) {
  Names nodes = Frame();
  AddCaller(nodes, GetParam(), false);
  Import(Graph(nodes, Functions()));
  EXPECT_EQ(EffectsOf("first"), GetParam().first_read);
  EXPECT_EQ(EffectsOf("after"), GetParam().awaited);
  EXPECT_EQ(EffectsOf("call"), GetParam().named);
  EXPECT_EQ(EffectsOf("^call"), GetParam().named);
}

TEST_P(CallerTest, InACall) {
  Names inner;
  AddCaller(inner, GetParam(), true);
  Names functions = Functions();
  functions.push_back(Function("Outer", {{"x", "FLOAT"}, {"h", "RESOURCE"}},
                               {{GetParam().op == "F" ? "call:r0:0" : "call:output:0", "FLOAT"}}, inner));
  Names nodes = Frame();
  nodes.push_back(Node("call", "StatefulPartitionedCall", {"x", "h"},
                       {{"Tin", Types({"FLOAT", "RESOURCE"})}, {"Tout", Types({"FLOAT"})}, {"f", Func("Outer")}}));
  Import(Graph(nodes, functions));
  EXPECT_EQ(EffectsOf("first"), GetParam().inside_a_call);
}

constexpr int kPrunedCall = kBehindFirst + kControlOutput + kBehindArgument;
INSTANTIATE_TEST_SUITE_P(
    , CallerTest,
    testing::Values(Case{"StatefulPartitionedCall", false, kPrunedCall, kControlOutput + kBehindArgument, kAllDeclared,
                         kPrunedCall},
                    Case{"F", false, kAll, kAll, kAll, kAll}, Case{"If", false, kAll, kAll, kAll, kAll},
                    Case{"Case", false, kAll, kAll, kAll, kAll}, Case{"While", false, kAll, kAll, kAll, kAll},
                    Case{"If", true, kBehindFirst, kControlOutput, kAllDeclared, kBehindFirst + kBehindArgument},
                    Case{"Case", true, kBehindFirst, kControlOutput, kAllDeclared, kBehindFirst + kBehindArgument},
                    Case{"While", true, kBehindFirst + kControlOutput, kAllDeclared, kAllDeclared, kAllDeclared}),
    [](const auto& info) { return info.param.op + (info.param.lowered ? "Lowered" : ""); });

TEST_F(EffectsTest, CallsTooDeepToInlineArePrunedToo) {
  const std::string types = Types({"FLOAT", "FLOAT", "RESOURCE"});
  Names functions = Functions();
  std::string callee = "F";
  for (int depth = 0; depth < 110; ++depth) {
    const std::string call = Node("call", "StatefulPartitionedCall", {"x", "y", "h"},
                                  {{"Tin", types}, {"Tout", types}, {"f", Func(callee)}});
    callee = Format("Wrapper{}", depth);
    functions.push_back(Function(callee, kArguments,
                                 {{"call:output:0", "FLOAT"}, {"call:output:1", "FLOAT"}, {"h", "RESOURCE"}}, {call}));
  }
  Names nodes = Frame();
  nodes.push_back(
      Node("call", "StatefulPartitionedCall", {"x", "x", "h"}, {{"Tin", types}, {"Tout", types}, {"f", Func(callee)}}));
  Import(Graph(nodes, functions));
  EXPECT_EQ(EffectsOf("first"), kBehindFirst + kControlOutput);
}

using ShapeTest = CApiTest;

TEST_F(ShapeTest, AVariableHasItsDeclaredShapeUntilItHasAValue) {
  Import(Graph({Input("x"), Handle("h", "dim { size: 2 }"), Access("read", "ReadVariableOp", {"h"}),
                Access("assign", "AssignVariableOp", {"h", "x"}), Node("zeros", "ZerosLike", {"read"}),
                Node("ones", "OnesLike", {"read"}), Node("negated", "Neg", {"read"}), Node("size", "Size", {"negated"}),
                Node("count", "Cast", {"size"}, {{"SrcT", "type: DT_INT32"}, {"DstT", kFloat}}),
                Node("old", "VariableV2", {}, {{"dtype", kFloat}, {"shape", "shape { dim { size: 3 } }"}}),
                Node("shape", "Shape", {"old"}), Node("old/read", "Identity", {"old"}),
                Node("rank", "Rank", {"old/read"}), Number("seven", 7), Node("slot", "Fill", {"shape", "seven"})}));
  EXPECT_EQ(Run("zeros"), Floats(2, 0));
  EXPECT_EQ(Run("ones"), Floats(2, 1));
  EXPECT_EQ(Run("count"), Floats{2});
  EXPECT_EQ(Run("slot"), Floats(3, 7));
  Run("^rank");
  EXPECT_TRUE(Gave(TF_FAILED_PRECONDITION, "has no value"));
  Run("negated");
  EXPECT_TRUE(Gave(TF_FAILED_PRECONDITION, "has no value"));
  Run("^assign", {1, 2, 3, 4});
  EXPECT_EQ(Run("count"), Floats{4});
}

}  // namespace
}  // namespace runnel::test::text
