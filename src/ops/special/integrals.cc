#include "ops/special/integrals.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace runnel::special {
namespace {

using Complex = std::complex<double>;
using std::numbers::pi;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The sum of a series, up to the first term that is too small to count. Term n + 1 is term n times ratio(n).
template <class T, class Ratio>
T SumSeries(T first, const Ratio& ratio) {
  T sum = first, term = first;
  for (int n = 0; std::abs(term) > 1e-16 * std::abs(sum); ++n) {
    term *= ratio(n);
    sum += term;
  }
  return sum;
}

// The integral of exp(c t^2) from 0 to x.
template <class T>
T GaussianIntegral(T c, double x) {
  return SumSeries(T{x}, [&](double n) { return c * (x * x * (2 * n + 1) / ((n + 1) * (2 * n + 3))); });
}

// For x in [0, 1/2].
double Dilogarithm(double x) {
  return SumSeries(x, [&](double n) { return x * (n + 1) * (n + 1) / ((n + 2) * (n + 2)); });
}

}  // namespace

// The asymptotic series here diverge in the end. Each is used only where its terms first fall below rounding.
double Dawson(double x) {
  if (std::abs(x) < 6.5) return std::exp(-x * x) * GaussianIntegral(1.0, x);
  return SumSeries(0.5 / x, [&](double n) { return (n + 0.5) / (x * x); });
}

double ExponentialIntegral(double x) {
  if (x < 0) return kNan;
  if (x < 45) {
    return std::numbers::egamma + std::log(x) +
           SumSeries(x, [&](double n) { return x * (n + 1) / ((n + 2) * (n + 2)); });
  }
  return std::exp(x) / x * SumSeries(1.0, [&](double n) { return (n + 1) / x; });
}

Complex Fresnel(double x) {
  if (x < 0) return -Fresnel(-x);
  if (x < 2.5) return GaussianIntegral(Complex(0, pi / 2), x);
  if (x > 1e16) return {0.5, 0.5};
  // (1 + i) / 2 * erf(z), by the continued fraction of erfc.
  const Complex z = Complex(1, -1) * (x / (2 * std::numbers::inv_sqrtpi));
  Complex fraction = z;
  for (int n = x < 8 ? 50 : 10; n > 0; --n) fraction = z + 0.5 * n / fraction;
  return Complex(0.5, 0.5) * (1.0 - std::polar(std::numbers::inv_sqrtpi, pi / 2 * std::fmod(x * x, 4)) / fraction);
}

double Spence(double x) {
  if (x < 0 || std::isinf(x)) return kNan;
  if (x > 1) return -Spence(1 / x) - std::log(x) * std::log(x) / 2;
  if (x >= 0.5) return Dilogarithm(1 - x);
  return pi * pi / 6 - (x == 0 ? 0 : std::log(x) * std::log1p(-x)) - Dilogarithm(x);
}

}  // namespace runnel::special
