// Special functions, all computed in double precision.

#include <cmath>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "ops/math/elementwise.h"
#include "ops/special/integrals.h"

namespace runnel::special {
namespace {

namespace eigen = Eigen::numext;
using std::numbers::pi;

constexpr int kCycles = 200;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// These mend the ends of Eigen's functions, where the release that TensorFlow has differs.
double Ndtri(double p) { return p >= 0 && p <= 1 ? eigen::ndtri(p) : kNan; }
double Polygamma(double n, double x) {
  return n >= 1 && std::isfinite(n) && n == std::floor(n) && std::isinf(x) && x > 0 ? 0 : eigen::polygamma(n, x);
}
double Zeta(double x, double q) { return x > 1 && q > 1 && std::pow(q, -x) == 0 ? 0 : eigen::zeta(x, q); }

// TensorFlow multiplies by exp(|x|) in the tensor's own type, so a float overflows a little before the result does.
template <auto kFunction>
constexpr auto kOverflowsWithExp = []<class T>(T x) {
  const double y = kFunction(x);
  return std::abs(x) > 88 && std::isinf(std::exp(std::abs(x))) ? y * std::numeric_limits<double>::infinity() : y;
};
// TensorFlow's formula for floats has 0 * infinity there.
constexpr auto kBesselY1 = []<class T>(T x) {
  return std::is_same_v<T, float> && x == 0 ? kNan : eigen::bessel_y1<double>(x);
};

double Erfinv(double x) { return Ndtri(0.5 * x + 0.5) / std::numbers::sqrt2; }
double FresnelCos(double x) { return Fresnel(x).real(); }
double FresnelSin(double x) { return Fresnel(x).imag(); }

Expr Apply(std::string_view op, Expr x) { return x.context->Op(op, {x}); }

// `slope`, but `limit` where x is `point`.
Expr Except(Expr x, double point, double limit, Expr slope) {
  GradientContext& g = *x.context;
  return g.Op("SelectV2", {g.Op("Equal", {x, g.Scalar(point, g.type(x))}), g.Scalar(limit, g.type(x)), slope});
}

// kSlope gives the derivative from the argument x and the result y.
template <auto kFunction, auto kSlope>
constexpr OpRecord Unary(std::string_view name) {
  constexpr auto kInDouble = []<class T>(T x) { return static_cast<T>(kFunction(x)); };
  return ElementwiseOp(name, UnchangedShape, Elementwise<kFloatTypes, kInDouble, kCycles>,
                       [](GradientContext& g) { g.set(0, g.grad() * kSlope(g.input(0), g.output(0))); });
}

template <auto kFunction>
constexpr OpRecord Binary(std::string_view name, void (*gradient)(GradientContext&)) {
  constexpr auto kInDouble = []<class T>(T a, T x) { return static_cast<T>(kFunction(a, x)); };
  return ElementwiseOp(name, BroadcastShape, Elementwise<kFloatTypes, kInDouble, kCycles>, gradient);
}

constexpr auto kLgammaSlope = [](Expr x, Expr) { return Apply("Digamma", x); };
constexpr auto kDigammaSlope = [](Expr x, Expr) {
  return x.context->Op("Polygamma", {x.context->Scalar(1, x.context->type(x)), x});
};
constexpr auto kErfinvSlope = [](Expr, Expr y) { return Apply("Exp", y * y) * (std::sqrt(pi) / 2); };
constexpr auto kNdtriSlope = [](Expr, Expr y) { return Apply("Exp", y * y * 0.5) * std::sqrt(2 * pi); };
constexpr auto kDawsonSlope = [](Expr x, Expr y) { return 1.0 - x * y * 2.0; };
constexpr auto kExpintSlope = [](Expr x, Expr) { return Apply("Exp", x) / x; };
constexpr auto kFresnelCosSlope = [](Expr x, Expr) { return Apply("Cos", x * x * (pi / 2)); };
constexpr auto kFresnelSinSlope = [](Expr x, Expr) { return Apply("Sin", x * x * (pi / 2)); };
constexpr auto kSpenceSlope = [](Expr x, Expr) { return Except(x, 1, -1, Apply("Log", x) / (1.0 - x)); };
constexpr auto kI0Slope = [](Expr x, Expr) { return Apply("BesselI1", x); };
constexpr auto kI0eSlope = [](Expr x, Expr y) { return Apply("BesselI1e", x) - Apply("Sign", x) * y; };
constexpr auto kI1Slope = [](Expr x, Expr y) { return Except(x, 0, 0.5, Apply("BesselI0", x) - y / x); };
constexpr auto kI1eSlope = [](Expr x, Expr y) {
  return Except(x, 0, 0.5, Apply("BesselI0e", x) - Apply("Sign", x) * y - y / x);
};
constexpr auto kK0Slope = [](Expr x, Expr) { return -Apply("BesselK1", x); };
constexpr auto kK0eSlope = [](Expr x, Expr y) { return y - Apply("BesselK1e", x); };
constexpr auto kK1Slope = [](Expr x, Expr y) { return -Apply("BesselK0", x) - y / x; };
constexpr auto kK1eSlope = [](Expr x, Expr y) { return y - y / x - Apply("BesselK0e", x); };
constexpr auto kJ0Slope = [](Expr x, Expr) { return -Apply("BesselJ1", x); };
constexpr auto kJ1Slope = [](Expr x, Expr y) { return Except(x, 0, 0.5, Apply("BesselJ0", x) - y / x); };
constexpr auto kY0Slope = [](Expr x, Expr) { return -Apply("BesselY1", x); };
constexpr auto kY1Slope = [](Expr x, Expr y) { return Apply("BesselY0", x) - y / x; };

void IgammaGradient(GradientContext& g) {
  const Expr a = g.input(0), x = g.input(1), grad = g.op() == "Igamma" ? g.grad() : -g.grad();
  SetUnbroadcast(g, 0, [&] { return grad * g.Op("IgammaGradA", {a, x}); });
  SetUnbroadcast(g, 1, [&] { return grad * Apply("Exp", g.Op("Xlogy", {a - 1.0, x}) - x - Apply("Lgamma", a)); });
}

void PolygammaGradient(GradientContext& g) {
  SetUnbroadcast(g, 1, [&] { return g.grad() * g.Op("Polygamma", {g.input(0) + 1.0, g.input(1)}); });
}

void ZetaGradient(GradientContext& g) {
  SetUnbroadcast(g, 1, [&] { return -g.grad() * g.input(0) * g.Op("Zeta", {g.input(0) + 1.0, g.input(1)}); });
}

// The inputs have one shape, except for those that are scalars.
void BetaincShape(ShapeContext& c) {
  Shape shape;
  int scalars = 0;
  for (int i = 0; i < 3; ++i) {
    if (c.input(i).rank() == 0) ++scalars;
    if (c.input(i).rank() > 0) shape = MergeShapes(shape, c.input(i));
  }
  c.set_output(0, scalars == 3 ? TensorShape() : shape);
}

void Betainc(KernelContext& k) {
  Dispatch(kFloatTypes, k.output_type(0), [&]<class T>() {
    T* out = k.output(0).base<T>();
    k.pool().For(k.output(0).NumElements(), 5 * kCycles, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto at = [&](int input) -> double {
          return k.input(input).base<T>()[k.input(input).dims() == 0 ? 0 : i];
        };
        out[i] = static_cast<T>(eigen::betainc(at(0), at(1), at(2)));
      }
    });
  });
}

void BetaincGradient(GradientContext& g) {
  const Expr a = g.input(0), b = g.input(1), x = g.input(2);
  const Expr log_beta = Apply("Lgamma", a) + Apply("Lgamma", b) - Apply("Lgamma", a + b);
  const Expr log_slope = g.Op("Xlogy", {a - 1.0, x}) + g.Op("Xlog1py", {b - 1.0, -x}) - log_beta;
  SetUnbroadcast(g, 2, [&] { return g.grad() * Apply("Exp", log_slope); });
}

constexpr OpRecord kOps[] = {
    Unary<eigen::lgamma<double>, kLgammaSlope>("Lgamma"),
    Unary<eigen::digamma<double>, kDigammaSlope>("Digamma"),
    Unary<Erfinv, kErfinvSlope>("Erfinv"),
    Unary<Ndtri, kNdtriSlope>("Ndtri"),
    Unary<Dawson, kDawsonSlope>("Dawsn"),
    Unary<kOverflowsWithExp<ExponentialIntegral>, kExpintSlope>("Expint"),
    Unary<FresnelCos, kFresnelCosSlope>("FresnelCos"),
    Unary<FresnelSin, kFresnelSinSlope>("FresnelSin"),
    Unary<Spence, kSpenceSlope>("Spence"),
    Unary<kOverflowsWithExp<eigen::bessel_i0<double>>, kI0Slope>("BesselI0"),
    Unary<eigen::bessel_i0e<double>, kI0eSlope>("BesselI0e"),
    Unary<kOverflowsWithExp<eigen::bessel_i1<double>>, kI1Slope>("BesselI1"),
    Unary<eigen::bessel_i1e<double>, kI1eSlope>("BesselI1e"),
    Unary<eigen::bessel_k0<double>, kK0Slope>("BesselK0"),
    Unary<eigen::bessel_k0e<double>, kK0eSlope>("BesselK0e"),
    Unary<eigen::bessel_k1<double>, kK1Slope>("BesselK1"),
    Unary<eigen::bessel_k1e<double>, kK1eSlope>("BesselK1e"),
    Unary<eigen::bessel_j0<double>, kJ0Slope>("BesselJ0"),
    Unary<eigen::bessel_j1<double>, kJ1Slope>("BesselJ1"),
    Unary<eigen::bessel_y0<double>, kY0Slope>("BesselY0"),
    Unary<kBesselY1, kY1Slope>("BesselY1"),
    Binary<eigen::igamma<double>>("Igamma", IgammaGradient),
    Binary<eigen::igammac<double>>("Igammac", IgammaGradient),
    Binary<eigen::igamma_der_a<double>>("IgammaGradA", nullptr),
    Binary<eigen::gamma_sample_der_alpha<double>>("RandomGammaGrad", nullptr),
    Binary<Polygamma>("Polygamma", PolygammaGradient),
    Binary<Zeta>("Zeta", ZetaGradient),
    {.name = "Betainc", .shape = BetaincShape, .run = Betainc, .gradient = BetaincGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::special
