// Every gradient against finite differences. One op's cases run with --gtest_filter='*/Name_*'.

#include <numbers>
#include <set>

#include "gradients/check.h"
#include "ops/op.h"
#include "support/gradient_cases.h"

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
  problem.AllowRemoved(given.op);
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
    const Names ys = GetParam().build(problem);
    problem.Check(ys);
    SCOPED_TRACE("second order");
    if (GetParam().has_second_order) problem.Check(problem.Gradients(SquaresOf(problem, ys)));
  }
}

INSTANTIATE_TEST_SUITE_P(, GraphGradient, testing::ValuesIn(GraphCases()),
                         [](const auto& info) { return info.param.name; });

// Rejection sampling has no useful finite differences. These gradients move each sample so that it keeps its quantile.
class SampleGradient : public testing::TestWithParam<std::string> {};
const std::string kSamplers[] = {"RandomGamma", "StatelessRandomGammaV2", "StatelessRandomGammaV3",
                                 "StatelessParameterizedTruncatedNormal"};

TEST_P(SampleGradient, KeepsTheQuantile) {
  Problem p;
  const std::string& op = GetParam();
  const bool is_gamma = op.find("Gamma") != std::string::npos;
  std::vector<OneOrList<std::string>> inputs = {
      p.Constant(op == "RandomGamma" ? Vec<int32_t>({5}) : Vec<int32_t>({5, 2}))};
  if (op.ends_with("V3")) {
    inputs.insert(inputs.end(), {p.Constant(Vec<uint64_t>({1})), p.Constant(Vec<uint64_t>({2, 3})), p.Int(1)});
  } else if (op.starts_with("Stateless")) {
    inputs.emplace_back(p.Constant(Vec<int64_t>({1, 2})));
  }
  Names parameters = {p.Varying(Vec<double>({0.7, 1.9}))};
  for (const double value : is_gamma ? std::vector<double>() : std::vector{1.5, -1.0, 2.5})
    parameters.push_back(p.Varying(Tensor(value)));
  inputs.insert(inputs.end(), parameters.begin(), parameters.end());
  const auto quantile = [&](const std::string& x) {
    if (is_gamma) return p.Op("Igamma", {parameters[0], x});
    const auto erf = [&](const std::string& at) {
      return p.Op("Erf", {p.Op("RealDiv", {p.Op("Sub", {at, parameters[0]}),
                                           p.Op("Mul", {parameters[1], p.Real(std::numbers::sqrt2)})})});
    };
    return p.Op("RealDiv",
                {p.Op("Sub", {erf(x), erf(parameters[2])}), p.Op("Sub", {erf(parameters[3]), erf(parameters[2])})});
  };
  const std::string sample = p.Op(op, inputs, {{"seed", 1}});
  for (const bool moves : {false, true}) {
    for (const Tensor& gradient :
         p.Evaluate(p.Gradients({quantile(moves ? sample : p.Op("StopGradient", {sample}))}))) {
      EXPECT_EQ(static_cast<bool>(Near(gradient, Zeros(DT_DOUBLE, gradient.shape()), 1e-7)), moves) << gradient;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, SampleGradient, testing::ValuesIn(kSamplers), [](const auto& info) { return info.param; });

TEST(Gradients, EachHasACase) {
  std::set<std::string, std::less<>> covered = {"PreventGradient"};  // Whose gradient is an error.
  covered.insert(std::begin(kSamplers), std::end(kSamplers));
  for (const GradientCase& given : AllCases()) covered.insert(given.op);
  for (const GraphCase& given : GraphCases()) {
    Problem problem;
    const Names ys = given.build(problem);
    covered.merge(problem.OpsBefore(ys));
    if (given.has_second_order) covered.merge(problem.OpsBefore(problem.Gradients(SquaresOf(problem, ys))));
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
