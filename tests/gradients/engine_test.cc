// What asking for gradients does to a graph, and what is refused.

#include "base/error.h"
#include "gradients/check.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

using Name = std::string;
const std::vector<DataType> kOne = {DT_DOUBLE};
// For Bitcast, which has no gradient.
const Attrs kSameType = {{"type", DT_DOUBLE}};

Status Refusal(Problem& p, const Names& ys, const Names& xs, const Names& seeds = {}) {
  const std::string before = p.impl().graph->ToGraphDefDebug().DebugString();
  const Status status = Catch([&] { p.Gradients(ys, xs, seeds); });
  EXPECT_EQ(p.impl().graph->ToGraphDefDebug().DebugString(), before);
  return status;
}

TEST(Engine, StoppedPathsHaveNoGradient) {
  Problem p;
  const Name x = p.Varying(Vec<double>({1, 3, 2}));
  const Name index = p.Op("ArgMax", {x, p.Int(0)});
  EXPECT_EQ(p.Gradients({p.Op("StopGradient", {x})}), Names{""});
  EXPECT_EQ(p.Gradients({p.Op("StopGradient", {index})}), Names{""});
  EXPECT_EQ(Refusal(p, {index}, {x}).code(), StatusCode::kNotFound);
  p.Check({p.Op("GatherV2", {x, index, p.Int(0)})});
}

TEST(Engine, RefusalsNameTheCauseAndChangeNothing) {
  Problem p;
  const Name x = p.Varying(Tensor(0.5));
  const Name y = p.Op("Sin", {x});
  EXPECT_EQ(Refusal(p, {y}, {p.Real(1)}).code(), StatusCode::kInvalidArgument);
  EXPECT_EQ(Refusal(p, {y}, {x}, {p.Int(1)}).code(), StatusCode::kInvalidArgument);
  EXPECT_EQ(Refusal(p, {y}, {x}, {x, x}).code(), StatusCode::kInvalidArgument);

  const FunctionAttr f = p.Function(
      kOne, [](Problem& f, const Names& v) { return Names{f.Op("Exp", {f.Op("Bitcast", {v[0]}, kSameType)})}; });
  const Status missing = Refusal(p, {p.Op(f.name, {y})}, {x});
  EXPECT_EQ(missing.code(), StatusCode::kNotFound);
  EXPECT_NE(missing.message().find("Bitcast"), std::string::npos) << missing;

  Name inside;
  const Names looped = p.Loop(
      {x}, [&](const Names& v) { return p.Op("IsNan", {v[0]}); },
      [&](const Names& v) { return Names{inside = p.Op("Sin", {v[0]})}; });
  EXPECT_EQ(Refusal(p, {inside}, {x}).code(), StatusCode::kInvalidArgument);
  EXPECT_EQ(Refusal(p, looped, {inside}).code(), StatusCode::kInvalidArgument);
}

TEST(Engine, RefusesARecursiveFunction) {
  Problem p;
  const FunctionAttr f = p.Function(kOne, [](Problem& f, const Names& v) { return Names{f.Op("Sin", {v[0]})}; });
  FunctionLibraryDefinition& library = *p.impl().graph->mutable_flib_def();
  FunctionDef recursive = *library.Find(f.name);
  recursive.mutable_node_def(0)->set_op(f.name);
  recursive.mutable_ret()->begin()->second = recursive.node_def(0).name() + ":result0:0";
  ThrowIfError(library.ReplaceFunction(f.name, recursive));
  const Name x = p.Varying(Tensor(0.5));
  EXPECT_EQ(Refusal(p, {p.Op(f.name, {x})}, {x}).code(), StatusCode::kResourceExhausted);
}

TEST(Engine, OpsOffThePathNeedNoGradient) {
  Problem p;
  const FunctionAttr f = p.Function({DT_DOUBLE, DT_DOUBLE}, [](Problem& f, const Names& v) {
    return Names{f.Op("Sin", {v[0]}), f.Op("Sin", {v[1]}), f.Op("Bitcast", {v[0]}, kSameType)};
  });
  const Name call = p.Op(f.name, {p.Varying(Tensor(0.5)), p.Real(2)});
  p.Check({p.Op("Mul", {call, p.Op("Bitcast", {OutputOf(call, 1)}, kSameType)})});
}

TEST(Engine, IntegersHaveGradientsWhenAsked) {
  Problem p;
  const Name x = p.Varying(Tensor(7));
  EXPECT_TRUE(Near(p.Evaluate(p.Gradients({p.Op("AddV2", {p.Op("Mul", {x, x}), x})}))[0], Tensor(15)));
}

TEST(Engine, UsesTheGradientThatAFunctionComesWith) {
  Problem p;
  GradientDef pair;
  pair.set_function_name(
      p.Function(kOne, [](Problem& f, const Names& v) { return Names{f.Op("Floor", {v[0]})}; }).name);
  pair.set_gradient_func(p.Function({DT_DOUBLE, DT_DOUBLE}, [](Problem& f, const Names& v) {
                            return Names{f.Op("Mul", {v[0], v[1]})};
                          }).name);
  ThrowIfError(p.impl().graph->AddGradientDef(pair));
  const Name x = p.Varying(Tensor(2.5));
  EXPECT_TRUE(Near(p.Evaluate(p.Gradients({p.Op(pair.function_name(), {x})}, {x}, {p.Real(4)}))[0], Tensor(10.0)));
}

// As in dropout, the gradient must have the very numbers that the forward pass drew.
TEST(Engine, CallsRunOnlyOnce) {
  Problem p;
  const FunctionAttr noisy = p.Function(kOne, [](Problem& f, const Names& v) {
    return Names{f.Op("Mul", {v[0], f.Op("RandomUniform", {f.Op("Shape", {v[0]})}, {{"dtype", DT_DOUBLE}})})};
  });
  const Name y = p.Op(noisy.name, {p.Varying(Vec<double>({1, 1, 1}))});
  p.Evaluate({y});
  const std::vector<Tensor> results = p.Evaluate({y, p.Gradients({y})[0]});
  EXPECT_TRUE(Near(results[1], results[0], 0));
}

TEST(Engine, DepthIsNoLimit) {
  Problem p({.optimize = false});
  Name y = p.Varying(Tensor(0.5));
  for (int i = 0; i < 50'001; ++i) y = p.Op("Neg", {y});
  EXPECT_TRUE(Near(p.Evaluate(p.Gradients({y}))[0], Tensor(-1.0)));
}

}  // namespace
}  // namespace runnel::test
