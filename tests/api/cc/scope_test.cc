// Input, Scope, the op classes and ClientSession.

#include "api/cc/expect.h"
#include "tensorflow/cc/client/client_session.h"
#include "tensorflow/cc/ops/extra_ops.h"
#include "tensorflow/cc/ops/resource_variable_ops.h"
#include "tensorflow/cc/ops/standard_ops.h"
#include "tensorflow/cc/ops/while_loop.h"

// Both ways of reaching the names must work.
using namespace tensorflow;
using namespace tensorflow::ops;

namespace tensorflow::ops {
namespace {
Output Doubled(const Scope& scope, const Input& x) { return Add(scope, x, x); }
}  // namespace
}  // namespace tensorflow::ops

namespace {

using Initializer = Input::Initializer;

string Fetch(const ClientSession& session, const OutputList& fetches, const ClientSession::FeedType& feeds = {}) {
  std::vector<Tensor> results;
  return Text(session.Run(feeds, fetches, &results), results);
}

string Fetch(const Scope& scope, const OutputList& fetches) { return Fetch(ClientSession(scope), fetches); }

TEST(Input, TakesScalarsListsAndTensors) {
  const std::pair<Input, string> cases[] = {{true, "bool[] 1"},
                                            {int8_t{-8}, "int8[] -8"},
                                            {uint8_t{8}, "uint8[] 8"},
                                            {int16_t{-16}, "int16[] -16"},
                                            {uint16_t{16}, "uint16[] 16"},
                                            {-32, "int32[] -32"},
                                            {32u, "uint32[] 32"},
                                            {-64LL, "int64[] -64"},
                                            {uint64_t{64}, "uint64[] 64"},
                                            {1.5f, "float[] 1.5"},
                                            {2.5, "double[] 2.5"},
                                            {half(0.5f), "half[] 0.5"},
                                            {complex64(1, 2), "complex64[] (1,2)"},
                                            {"chars", "string[] chars"},
                                            {string("text"), "string[] text"},
                                            {Tensor(7), "int32[] 7"},
                                            {Input({"a", "b"}), "string[2] a b"},
                                            {Input({{{1}, {2}}, {{3}, {4}}}), "int32[2,2,1] 1 2 3 4"},
                                            {Initializer(7.f, {1, 2}), "float[1,2] 7 7"},
                                            {Initializer({1, 2}, {2, 1}), "int32[2,1] 1 2"}};
  for (const auto& [input, text] : cases) {
    EXPECT_EQ(Text(input.status(), {input.tensor()}), text);
    EXPECT_TRUE(input.node() == nullptr && input.node_name().empty() && input.data_type() == DT_INVALID);
  }
  EXPECT_EQ(Initializer(9).AsTensorProto().int_val(0), 9);
}

TEST(Input, MistakesReachTheScope) {
  EXPECT_CODE(INVALID_ARGUMENT, Initializer({1, 2, 3}, {2, 2}).status);
  EXPECT_CODE(INVALID_ARGUMENT, Initializer({1, 2.5}).status);
  EXPECT_CODE(INVALID_ARGUMENT, Input(Initializer({{1, 2}, {3}})).status());
  const Input ragged = {{1, 2}, {3}};
  EXPECT_CODE(OK, ragged.status());
  const Scope root = Scope::NewRootScope();
  EXPECT_EQ(Fetch(root, {Neg(root, ragged)}), "INVALID_ARGUMENT");
}

TEST(Input, ByNameIsConnectedForTheRun) {
  const Scope root = Scope::NewRootScope();
  const Input later("later", 1, DT_INT32);
  EXPECT_EQ(strings::StrCat(later.node_name(), later.index(), later.data_type()), "later13");
  const Output minus = Neg(root, later);
  const ClientSession session(root);
  EXPECT_EQ(Fetch(session, {minus}), "INVALID_ARGUMENT");
  const Unstack parts(root.WithOpName("later"), {4, 5}, 2);
  EXPECT_EQ(Fetch(session, {minus}), "int32[] -5");
  EXPECT_EQ(minus.op().input(0), parts[1]);
  EXPECT_EQ(Input(parts[1]).node(), parts.operation.node());
}

TEST(Scope, NamesAndPlacesOps) {
  const Scope root = Scope::NewRootScope();
  const Output a = Const(root, 1.f);
  const Scope layer = root.NewSubScope("layer");
  const auto name = [&](const Scope& scope) { return Neg(scope, a).y.name(); };
  EXPECT_EQ(name(root.WithOpName("w", 1)), "w1:0");
  EXPECT_EQ(name(root.WithOpName("w1")), "w1_1:0");
  EXPECT_EQ(name(layer), "layer/Negate:0");
  EXPECT_EQ(name(root.NewSubScope("layer")), "layer_1/Negate:0");
  const CompositeOpScopes composite = root.GetCompositeOpScopes("linear");
  EXPECT_EQ(name(composite.child), "linear/Negate:0");
  EXPECT_EQ(name(composite.last), "linear:0");

  const Scope all = root.WithOpName("n").WithDevice("/cpu:0").WithControlDependencies(a).ColocateWith(a);
  EXPECT_EQ(SummarizeNode(*Neg(all, a).node()),
            "{{node n}} = Neg[T=DT_FLOAT, _class=[\"loc:@Const\"], _device=\"/cpu:0\"](Const, ^Const)");
  EXPECT_EQ(SummarizeNode(*Neg(all.WithNoControlDependencies().ClearColocation().WithDevice(""), a).node()),
            "{{node n_1}} = Neg[T=DT_FLOAT](Const)");
  Graph copy;
  ASSERT_OK(root.ToGraph(&copy));
  EXPECT_EQ(copy.num_op_nodes(), 9);
}

TEST(Scope, AnErrorComesBackFromRun) {
  const Scope root = Scope::NewRootScope();
  const ClientSession session(root);
  const MatMul product(root.NewSubScope("layer"), {{1.f, 2.f}}, {{1.f, 2.f}});
  const ops::Split parts(root, 0, product, 2);
  EXPECT_EQ(parts[1].node(), nullptr);
  EXPECT_TRUE(str_util::StrContains(root.status().message(), "layer/MatMul"));
  EXPECT_EQ(session.Run({parts[0]}, nullptr), root.status());
  EXPECT_DEATH(Add(Scope::NewRootScope().ExitOnError(), 1, 1.f), "INVALID_ARGUMENT");
}

TEST(Ops, HaveAttributesAndNamedOutputs) {
  const Scope root = Scope::NewRootScope();
  const Output m = Const(root, {{1.f, 2.f, 3.f}, {4.f, 5.f, 6.f}});
  const TopK top(root, m, 1);
  const MatMul gram(root, m, m, MatMul::TransposeB(true));
  EXPECT_EQ(root.ShapeOf(gram), PartialTensorShape({2, 2}));
  EXPECT_EQ(Fetch(root, {AddN(root, {gram, gram})}), "float[2,2] 28 64 64 154");
  EXPECT_EQ(Fetch(root, {Cumsum(root, m, 1, Cumsum::Exclusive(true).Reverse(true))}), "float[2,3] 5 3 0 11 6 0");
  const Squeeze::Attrs kept = Squeeze::Axis({1});
  EXPECT_EQ(Fetch(root, {Squeeze(root, top.indices, kept), Const<double>(root, {1, 2})}),
            "int32[2] 2 2; double[2] 1 2");
  EXPECT_EQ(root.ShapeOf(StatelessRandomUniform(root, {2, 5}, {0, 1})), PartialTensorShape({2, 5}));
  const ParseSingleExample parsed(root, "", {Input(3.f)}, 0, {}, {"k"}, {}, {TensorShape()});
  EXPECT_EQ(Fetch(root, parsed.dense_values), "float[] 3");
}

TEST(Ops, WhileLoop) {
  const Scope root = Scope::NewRootScope();
  const auto cond = [](const Scope& scope, const OutputList& in, Output* out) {
    *out = Less(scope, in[0], 5);
    return scope.status();
  };
  const auto body = [](const Scope& scope, const OutputList& in, OutputList* out) {
    *out = {Add(scope, in[0], 1), Doubled(scope, in[1]), Const(scope, "ran")};
    return scope.status();
  };
  const OutputList start = {Const(root, 0), Const(root, 1.5f), Const(root, "")};
  OutputList results;
  ASSERT_OK(BuildWhileLoop(root.WithControlDependencies(start[0]), start, cond, body, "frame", &results));
  EXPECT_EQ(results[1].node()->while_ctx()->enter_nodes().size(), 3);
  EXPECT_EQ(Fetch(root, results), "int32[] 5; float[] 48; string[] ran");
  EXPECT_CODE(INVALID_ARGUMENT, BuildWhileLoop(root, start, cond, body, "frame", &results));
}

TEST(ClientSession, TakesNewNodesAndEditsAfterARun) {
  const Scope root = Scope::NewRootScope();
  const Output x = Placeholder(root, DT_FLOAT, Placeholder::Shape({-1}));
  const Output variable = VarHandleOp(root, DT_FLOAT, {2});
  ClientSession session(root);
  ASSERT_OK(session.Run({{x, {1.f, 2.f}}}, {}, {AssignVariableOp(root, variable, x)}, nullptr));
  const Output value = ReadVariableOp(root, variable, DT_FLOAT);
  const Output sum = Add(root.WithOpName("sum"), value, 10.f);
  EXPECT_EQ(Fetch(session, {sum}), "float[2] 11 12");
  ASSERT_OK(root.graph()->UpdateEdge(value.node(), 0, sum.node(), 1));
  EXPECT_EQ(Fetch(session, {sum}), "float[2] 2 4");
  EXPECT_EQ(Fetch(session, {Output()}), "INVALID_ARGUMENT");
  EXPECT_EQ(Fetch(session, {sum}, {{x, {1, 2.f}}}), "INVALID_ARGUMENT");

  CallableOptions options;
  options.add_fetch("sum");
  ClientSession::CallableHandle callable = 0;
  std::vector<Tensor> out;
  ASSERT_OK(session.MakeCallable(options, &callable));
  EXPECT_EQ(Text(session.RunCallable(callable, {}, &out, nullptr), out), "float[2] 2 4");
  root.graph()->RemoveNode(sum.node());
  EXPECT_CODE(INVALID_ARGUMENT, session.RunCallable(callable, {}, &out, nullptr));
}

}  // namespace
