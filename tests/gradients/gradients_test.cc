// Every gradient against finite differences. One op's cases run with --gtest_filter='*/Name_*'.

#include <set>

#include "gradients/check.h"
#include "ops/op.h"
#include "support/gradient_cases.h"
#include "support/test_graph.h"

namespace runnel::test {

// Keeps the test framework from printing the cases' bytes.
void PrintTo(const GradientCase& given, std::ostream* out) { *out << given.op; }
void PrintTo(const GraphCase& given, std::ostream* out) { *out << given.name; }

namespace {

std::vector<GradientCase> AllCases() {
  std::vector<GradientCase> all;
  for (const GradientCases::List list : GradientCases::All()) std::ranges::move(list(), std::back_inserter(all));
  return all;
}

class OpGradient : public testing::TestWithParam<GradientCase> {};

TEST_P(OpGradient, MatchesFiniteDifferences) {
  const GradientCase& given = GetParam();
  Problem problem;
  std::vector<OneOrList<std::string>> arguments;
  int index = 0;
  for (const Argument& argument : given.inputs) {
    Names names;
    for (const Tensor& value : argument.items) {
      const bool is_continuous = DataTypeIsFloating(value.dtype()) || DataTypeIsComplex(value.dtype());
      const bool is_checked = given.check.empty() ? is_continuous : std::ranges::count(given.check, index) > 0;
      names.push_back(is_checked ? problem.Varying(value) : problem.Constant(value));
      ++index;
    }
    argument.is_list ? arguments.emplace_back(names) : arguments.emplace_back(names[0]);
  }
  if (const OpDef& op = *OpRegistry::Global()->FindOpDef(given.op); op.has_deprecation()) {
    VersionDef old;
    old.set_producer(op.deprecation().version() - 1);
    problem.impl().graph->set_versions(old);
  }
  const std::string node = problem.Op(given.op, arguments, given.attrs);
  Names ys;
  for (const int output : given.outputs) ys.push_back(OutputOf(node, output));
  problem.Check(ys.empty() ? problem.Outputs(node) : ys);
}

INSTANTIATE_TEST_SUITE_P(, OpGradient, testing::ValuesIn(AllCases()),
                         [](const auto& info) { return info.param.op + "_" + std::to_string(info.index); });

// Unlike the ys themselves, these have a gradient that depends on the inputs even where the graph is linear.
Names SquaresOf(Problem& problem, const Names& ys) {
  Names squares;
  for (const std::string& y : ys) squares.push_back(problem.Op("Square", {y}));
  return squares;
}

class GraphGradient : public testing::TestWithParam<GraphCase> {};

TEST_P(GraphGradient, MatchesFiniteDifferences) {
  for (const bool optimize : {false, true}) {
    SCOPED_TRACE(optimize ? "optimised" : "not optimised");
    Problem problem({.optimize = optimize});
    problem.Check(GetParam().build(problem));
  }
}

TEST_P(GraphGradient, SecondOrderMatchesFiniteDifferences) {
  Problem problem;
  problem.Check(problem.Gradients(SquaresOf(problem, GetParam().build(problem))));
}

INSTANTIATE_TEST_SUITE_P(, GraphGradient, testing::ValuesIn(GraphCases()),
                         [](const auto& info) { return info.param.name; });

TEST(Gradients, DISABLED_EachHasACase) {
  std::set<std::string, std::less<>> covered = {"PreventGradient"};  // Whose gradient is an error.
  for (const GradientCase& given : AllCases()) covered.insert(given.op);
  for (const GraphCase& given : GraphCases()) {
    Problem problem;
    const Names ys = given.build(problem);
    covered.merge(problem.OpsBefore(ys));
    covered.merge(problem.OpsBefore(problem.Gradients(SquaresOf(problem, ys))));
  }
  std::string missing;
  for (const OpRecord* record : AllOpRecords()) {
    if (record->gradient == nullptr || record->gradient == ZeroGradient || covered.contains(record->name)) continue;
    missing += std::string(record->name) + " ";
  }
  EXPECT_EQ(missing, "") << "these ops need a case; see support/gradient_cases.h";
}

}  // namespace

}  // namespace runnel::test
