// Small graphs that ask for a great deal. None of these tests is timed: without the limit, each would crash, run out of
// memory or take years.

#include <pthread.h>
#include <sys/resource.h>

#include "formats/proto_io.h"
#include "runtime/graph_text.h"
#include "safety/support.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

// Go, Java and many thread pools call on stacks far smaller than the main thread's.
void OnSmallStack(FunctionRef<void()> body, size_t bytes = 256 << 10) {
#if defined(__SANITIZE_ADDRESS__) || defined(__clang__)
  bytes *= 8;
#endif
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t thread;
  const auto start = [](void* call) -> void* {
    EXPECT_TRUE(Says(Catch(*static_cast<FunctionRef<void()>*>(call)), StatusCode::kOk));
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

std::string CallNode(std::string_view name, std::string_view function, std::string_view input) {
  return Format(R"(node_def {{ name: "{}" op: "{}" input: "{}" }})", name, function, input);
}

// What calling the function "F0" ends with, when shapes are asked for too.
Status CallFirst(const std::string& functions, int64_t timeout_ms = 0) {
  Status status;
  OnSmallStack([&] {
    TestGraph g;
    AddFunctions(g, functions);
    const std::string x = g.Placeholder(DT_INT32);
    const std::vector<DataType> ints = {DT_INT32};
    status = Catch([&] {
      const std::string y = g.Op("PartitionedCall", {std::vector{x}}, {{"f", FunctionAttr{"F0"}}, {"Tout", ints}});
      g.impl().Run({{x, Tensor(1)}}, {y}, {}, {.timeout_ms = timeout_ms});
    });
  });
  return status;
}

// F0 calls F1 `calls` times in a row, F1 calls F2, and so on.
std::string Tower(int depth, int calls) {
  std::string functions = IntFunction(Format("F{}", depth), kNegateNode, "n:y:0");
  for (int level = 0; level < depth; ++level) {
    std::string nodes;
    std::string last = "x";
    for (int call = 0; call < calls; ++call) {
      nodes += CallNode(Format("c{}", call), Format("F{}", level + 1), last);
      last = Format("c{}:y:0", call);
    }
    functions += IntFunction(Format("F{}", level), nodes, last);
  }
  return functions;
}

TEST(Limits, EndlessRecursionIsRefused) {
  EXPECT_TRUE(
      Says(CallFirst(IntFunction("F0", CallNode("c", "F0", "x"), "c:y:0")), StatusCode::kResourceExhausted, {"nest"}));
}

TEST(Limits, FunctionsNestAsDeeplyAsTheStackAllows) {
  EXPECT_TRUE(Says(CallFirst(Tower(40, 1)), StatusCode::kOk));
  const Status deep = CallFirst(Tower(3000, 1));
  EXPECT_TRUE(deep.ok() || Says(deep, StatusCode::kResourceExhausted, {"stack"})) << deep;
}

TEST(Limits, FunctionsThatDoubleAtEachLevelAreNotAllInlined) {
  EXPECT_TRUE(Says(CallFirst(Tower(40, 2), 100), StatusCode::kDeadlineExceeded));
}

TEST(Limits, AttributesNestedTooDeeplyAreRefused) {
  GraphDef def;
  NodeDef& node = *def.add_node();
  node.set_name("deep");
  node.set_op("NoOp");
  AttrValue* value = &(*node.mutable_attr())["_nest"];
  for (int level = 0; level < 200; ++level) value = &(*value->mutable_func()->mutable_attr())["a"];
  const std::string bytes = Serialize(def);
  const std::string text = def.DebugString();
  OnSmallStack([&] {
    EXPECT_TRUE(Says(Catch([&] { CSession session(bytes); }), StatusCode::kInvalidArgument));
    GraphDef parsed;
    EXPECT_FALSE(Catch([&] { ParseTextProto(text, parsed, "the text"); }).ok());
  });
}

TEST(Limits, ALongChainNeedsNoStack) {
  TestGraph g;
  const std::string x = g.Placeholder(DT_FLOAT, {2});
  std::string y = x;
  for (int i = 0; i < 20000; ++i) y = g.Op(i % 2 == 0 ? "Neg" : "Identity", {y});
  const std::string graph_def = SerializedGraph(g);
  OnSmallStack([&] {
    const CSession session(graph_def);
    CheckedCall(
        [&](TF_Status* status) { EXPECT_EQ(TF_GraphGetTensorNumDims(session.graph(), session.Output(y), status), 1); });
    EXPECT_TRUE(Near(session.Fetch(y, {{x, Vec({1.0F, 2.0F})}}), Vec({1.0F, 2.0F})));
  });
}

TEST(Limits, ALongChainOfConstantsNeedsNoStack) {
  TestGraph g;
  const Tensor start = Random(DT_FLOAT, {128}, 1);
  std::string y = g.Constant(start);
  for (int i = 0; i < 6000; ++i) y = g.Op("ReverseV2", {y, g.Constant(Vec({0}))});
  const std::string graph_def = SerializedGraph(g);
  OnSmallStack([&] { EXPECT_TRUE(Near(CSession(graph_def).Fetch(y), start)); }, 64 << 10);
}

// Loops of Switch and Merge within one another, from "x" to "y". Each goes round while its value is not zero.
std::string NestedFrames(int depth) {
  text::Names nodes = {text::Input("x")};
  const auto add = [&](const char* op, int level, const text::Names& inputs,
                       const text::AttrTexts& attrs = {{"T", text::kFloat}}) {
    nodes.push_back(text::Node(Format("{}{}", op, level), op, inputs, attrs));
    return Format("{}{}", op, level);
  };
  std::string value = "x";
  for (int level = 0; level < depth; ++level) {
    value = add("Enter", level, {value}, {{"T", text::kFloat}, {"frame_name", Format("s: 'loop{}'", level)}});
    value = add("Merge", level, {value, Format("NextIteration{}", level)}, {{"T", text::kFloat}, {"N", "i: 2"}});
    const std::string truth = add("Cast", level, {value}, {{"SrcT", text::kFloat}, {"DstT", "type: DT_BOOL"}});
    value = add("Identity", level, {add("Switch", level, {value, add("LoopCond", level, {truth}, {})}) + ":1"});
  }
  value = add("ZerosLike", 0, {value});
  for (int level = depth - 1; level >= 0; --level) {
    add("NextIteration", level, {value});
    value = add("Exit", level, {Format("Switch{}", level)});
  }
  nodes.push_back(text::Node("y", "Identity", {value}));
  GraphDef def;
  ParseTextProto(text::Graph(nodes), def, "the loops");
  return Serialize(def);
}

TEST(Limits, NestedLoopsRunOrAreRefusedOnAnyStack) {
  const std::string graph_def = NestedFrames(99);
  const auto runs_or_refuses = [](FunctionRef<void()> body) {
    const Status status = Catch(body);
    EXPECT_TRUE(status.ok() || Says(status, StatusCode::kResourceExhausted, {"stack"})) << status;
  };
  const auto run = [](const CSession& session, const Tensor& x) {
    EXPECT_TRUE(Near(session.Fetch("y", {{"x", x}}), Zeros(DT_FLOAT, x.shape())));
  };
  const CSession compiled(graph_def);
  run(compiled, Tensor(1.0F));
  for (size_t bytes = 48 << 10; bytes < 600 << 10; bytes += bytes / 2) {
    OnSmallStack(
        [&] {
          const CSession fresh(graph_def);
          runs_or_refuses([&] { run(fresh, Tensor(1.0F)); });
          runs_or_refuses([&] { run(compiled, Tensor(1.0F)); });
          TF_Output x = fresh.Output("x");
          TF_Output y = fresh.Output("y");
          TF_Output gradient{};
          runs_or_refuses([&] {
            CheckedCall(
                [&](TF_Status* status) { TF_AddGradients(fresh.graph(), &y, 1, &x, 1, nullptr, status, &gradient); });
          });
        },
        bytes);
  }
}

TEST(Limits, ALongChainInALoopNeedsNoStack) {
  text::Names chain = {text::Literal("one", "INT32", "int_val: 1"),
                       text::Node("next", "AddV2", {"i", "one:output:0"}, {{"T", "type: DT_INT32"}})};
  for (int i = 0; i < 6000; ++i)
    chain.push_back(text::Node(Format("t{}", i), "Tanh", {i == 0 ? "x" : Format("t{}:y:0", i - 1)}));
  const text::AttrTexts arguments = {{"i", "INT32"}, {"x", "FLOAT"}};
  const text::Names test = {text::Literal("end", "INT32", "int_val: 2"),
                            text::Node("less", "Less", {"i", "end:output:0"}, {{"T", "type: DT_INT32"}})};
  TestGraph g;
  AddFunctions(
      g, Format("function {{ {} }} function {{ {} }}", text::Function("Test", arguments, {{"less:z:0", "BOOL"}}, test),
                text::Function("Body", arguments, {{"next:z:0", "INT32"}, {"t5999:y:0", "FLOAT"}}, chain)));
  const std::string x = g.Placeholder(DT_FLOAT);
  const std::string y = g.Op("While", {std::vector{g.Constant(Tensor(0)), x}},
                             {{"cond", FunctionAttr{"Test"}}, {"body", FunctionAttr{"Body"}}});
  const Tensor zeros = Zeros(DT_FLOAT, {1, 4});
  OnSmallStack([&] { EXPECT_TRUE(Near(g.Run({{x, zeros}}, {y + ":1"})[0], zeros)); }, 128 << 10);
}

TEST(Limits, VariantsNestedByALoopNeedNoStack) {
  OnSmallStack([] {
    TestGraph g;
    const std::string inner = g.Placeholder(DT_VARIANT);
    const std::string outer = g.Op("OptionalFromValue", {std::vector{inner}});
    Tensor nest = g.Fetch(g.Op("OptionalNone", {}));
    for (int level = 0; level < 30000; ++level) nest = g.Run({{inner, nest}}, {outer})[0];
    const std::string zeros = g.Op("ZerosLike", {inner});
    EXPECT_TRUE(Says(Catch([&] { g.Run({{inner, nest}}, {zeros}); }), StatusCode::kResourceExhausted));
  });
}

TEST(Limits, ATensorBeyondTheMachineIsRefusedAndNeverFolded) {
  TestGraph g;
  const std::string huge = g.Op("Fill", {g.Constant(Vec({1 << 24, 1 << 24})), g.Constant(Tensor(1.0F))});
  const std::string shape = g.Op("Shape", {huge});
  const CSession session(SerializedGraph(g));
  EXPECT_TRUE(Says(Catch([&] { session.Fetch(huge); }), StatusCode::kResourceExhausted));
  EXPECT_TRUE(Near(session.Fetch(shape), Vec({1 << 24, 1 << 24})));
}

int64_t PeakMegabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss >> 10;
}

// Three ways to a gigabyte, on a branch that is not taken.
TEST(Limits, LargeValuesCostNothingUntilTheyAreNeeded) {
  const int64_t before = PeakMegabytes();
  TestGraph g;
  AddFunctions(g, R"(function {
      signature { name: "Repeated" output_arg { name: "y" type: DT_FLOAT } } ret { key: "y" value: "c:output:0" }
      node_def { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "value" value {
                 tensor { dtype: DT_FLOAT float_val: 1 tensor_shape { dim { size: 268435456 } } } } } } })");
  const std::string flag = g.Placeholder(DT_BOOL, TensorShape());
  const std::string way = g.Op("Switch", {g.Constant(Tensor(1.0F)), flag});
  const std::string taken = g.Op("Identity", {way + ":1"});
  const auto fill = [&](int size) {
    return g.Op("Fill", {g.Constant(Vec({size})), g.Constant(Tensor(1.0F))}, {}, {taken});
  };
  std::string doubled = fill(1);
  for (int i = 0; i < 28; ++i) doubled = g.Op("ConcatV2", {std::vector{doubled, doubled}, g.Constant(Tensor(0))});
  const std::string total = g.Op("AddN", {std::vector{fill(1 << 28), doubled, g.Op("Repeated", {}, {}, {taken})}});
  const std::string result = g.Op("Merge", {std::vector{way, g.Op("Sum", {total, g.Constant(Tensor(0))})}});
  EXPECT_EQ(CSession(SerializedGraph(g)).Fetch(result, {{flag, Tensor(false)}}).item<float>(), 1);
  EXPECT_LT(PeakMegabytes() - before, 400);
}

TEST(Limits, ALargeRepeatedConstantStillHasItsValue) {
  GraphDef def;
  ParseTextProto(R"(node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_UINT8 } } attr { key: "value"
      value { tensor { dtype: DT_UINT8 int_val: [1, 2] tensor_shape { dim { size: 5000000 } } } } } })",
                 def, "the text");
  const Tensor value = CSession(Serialize(def)).Fetch("c");
  EXPECT_EQ(std::ranges::count(value.values<uint8_t>(), 2), 5000000 - 1);
}

TEST(Limits, ANodeWithBillionsOfOutputsIsRefused) {
  EXPECT_NE(CodeOf("Unpack", {Tensor(DT_FLOAT, {(int64_t{1} << 31) - 1, 0})}, {{"num", (int64_t{1} << 31) - 1}}),
            StatusCode::kOk);
}

}  // namespace
}  // namespace runnel::test
