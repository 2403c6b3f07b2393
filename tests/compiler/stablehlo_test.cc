// Models from JAX get the plans that TensorFlow's get.

#include <gmock/gmock.h>

#include "base/error.h"
#include "compiler/model.h"
#include "formats/files.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Not;

std::vector<std::string> StepsOfSample(const std::string& name, const TensorShape& input) {
  TestGraph g;
  const std::string x = g.Placeholder(DT_FLOAT);
  const std::string y = g.Op("XlaCallModule", {std::vector{x}},
                             {{"module", ReadWholeFile("fuzz/samples/" + name + ".mlirbc")},
                              {"version", 9},
                              {"Tout", std::vector{DT_FLOAT}},
                              {"Sout", std::vector{PartialTensorShape()}}});
  return g.impl().StepsOf({{x, Random(DT_FLOAT, input, 1)}}, {y});
}

TEST(StableHlo, FusesATransformerBlock) {
  EXPECT_THAT(
      StepsOfSample("transformer", {2, 16, 16}),
      AllOf(Contains("_Attention"), Contains("_RowNorm"), Not(Contains("BroadcastTo")), Not(Contains("_Elementwise"))));
}

TEST(StableHlo, AttendsWithGroupsOfQueriesInnermost) {
  for (const int64_t groups : {1, 3}) {
    const std::multiset<std::string> steps = ExpectSameWithPasses([&](Model& m) -> Names {
      const auto einsum = [&](const Names& inputs, const char* equation) {
        return m.Op("Einsum", {inputs}, {{"equation", equation}});
      };
      const Name scores = einsum({m.Input({2, 9, 2, groups, 4}), m.Input({2, 7, 2, 4})}, "btkgh,bskh->bktgs");
      const Name weights = m.Op("Softmax", {m.Add(scores, m.Input({9, 1, 7}))});
      return {einsum({weights, m.Input({2, 7, 2, 4})}, "bktgs,bskh->btkgh")};
    });
    EXPECT_EQ(steps.count("_Attention"), 1);
  }
}

TEST(StableHlo, RunsAScanWhole) { EXPECT_THAT(StepsOfSample("scan", {4, 2, 8}), Contains("_Recurrence")); }

TEST(WriteBack, NeedsAValue) {
  TestGraph g;
  const std::string v = g.Op("VarHandleOp", {}, {{"dtype", DT_FLOAT}, {"shape", TensorShape()}});
  const std::string write = g.Op("AssignVariableOp", {v, g.Op("ReadVariableOp", {v}, {{"dtype", DT_FLOAT}})});
  EXPECT_EQ(Catch([&] { g.Run({}, {}, {write}); }).code(), StatusCode::kFailedPrecondition);
}

TEST(WriteBack, IsLeftOutUnlessTheVariableMayHaveChanged) {
  TestGraph g;
  const std::string v = g.Op("VarHandleOp", {}, {{"dtype", DT_FLOAT}, {"shape", PartialTensorShape()}});
  const auto read = [&](const std::vector<std::string>& after) {
    return g.Op("ReadVariableOp", {v}, {{"dtype", DT_FLOAT}}, after);
  };
  g.Run({}, {}, {g.Op("AssignVariableOp", {v, g.Constant(Tensor(3.0f))})});

  EXPECT_THAT(g.impl().StepsOf({}, {read({g.Op("AssignVariableOp", {v, read({})})})}),
              Not(Contains("AssignVariableOp")));

  const std::string old = read({});
  const std::string changed = g.Op("AssignAddVariableOp", {v, g.Constant(Tensor(1.0f))}, {}, {old});
  EXPECT_EQ(g.Fetch(read({g.Op("AssignVariableOp", {v, old}, {}, {changed})})).item<float>(), 3.0f);
}

}  // namespace
}  // namespace runnel::test
