#include <cmath>
#include <functional>
#include <numbers>

#include "support/testing.h"

namespace runnel::test {
namespace {

// Simpson's rule from 0 to x.
double Integral(double x, const std::function<double(double)>& f) {
  constexpr int kSteps = 20000;
  double sum = f(0) + f(x);
  for (int i = 1; i < kSteps; ++i) sum += (i % 2 == 1 ? 4 : 2) * f(x * i / kSteps);
  return sum * x / kSteps / 3;
}

// The points lie on both sides of each change of method.
TEST(SpecialFunctions, MatchTheirIntegrals) {
  const auto expect = [](const char* op, double x, double want) {
    EXPECT_TRUE(Near(RunOp(op, {Tensor(x)}), Tensor(want), 1e-9)) << op << x;
  };
  for (const double x : {0.3, 0.9, 2.49, 2.51, 6.49, 6.51, 8.1}) {
    expect("Dawsn", -x, -Integral(x, [&](double t) { return std::exp(t * t - x * x); }));
    expect("FresnelCos", x, Integral(x, [](double t) { return std::cos(std::numbers::pi / 2 * t * t); }));
    expect("FresnelSin", -x, -Integral(x, [](double t) { return std::sin(std::numbers::pi / 2 * t * t); }));
    expect("Spence", x, Integral(x - 1, [](double t) { return t == 0 ? -1 : -std::log1p(t) / t; }));
  }
  for (const double x : {0.1, 5.0, 44.9, 45.1}) {
    expect("Expint", x,
           std::numbers::egamma + std::log(x) + Integral(x, [](double t) { return t == 0 ? 1 : std::expm1(t) / t; }));
  }
}

TEST(SpecialFunctions, ExpIsWithinOneUlp) {
  const Tensor x = Random(DT_FLOAT, {20000}, 1, -80, 80), y = RunOp("Exp", {x});
  for (int64_t i = 0; i < x.NumElements(); ++i) {
    const double want = std::exp(double{x.base<float>()[i]});
    ASSERT_LT(std::abs(y.base<float>()[i] - want), std::ldexp(1, std::ilogb(want) - 23)) << x.base<float>()[i];
  }
}

TEST(SpecialFunctions, InversesAreNanOutsideTheirDomain) {
  EXPECT_TRUE(Near(RunOp("Ndtri", {Vec({-0.1, 0.0, 1.1})}), Vec<double>({NAN, -INFINITY, NAN})));
  EXPECT_TRUE(Near(RunOp("Erfinv", {Vec({-1.1, 1.0, 1.1})}), Vec<double>({NAN, INFINITY, NAN})));
}

}  // namespace
}  // namespace runnel::test
