// Functions of one number.

#include <cmath>
#include <complex>

#include "ops/math/elementwise.h"
#include "ops/with.h"

namespace runnel {
namespace {

constexpr auto kSignedNumberTypes = kFloatAndComplexTypes + kSignedTypes;

constexpr auto kNeg = [](auto x) { return -x; };
constexpr auto kAbs = [](auto x) { return std::abs(x); };
constexpr auto kSquare = [](auto x) { return x * x; };
constexpr auto kSqrt = [](auto x) { return std::sqrt(x); };
constexpr auto kRsqrt = []<class T>(T x) { return T(1) / std::sqrt(x); };
constexpr auto kReciprocal = []<class T>(T x) { return T(1) / x; };
constexpr auto kExp = [](auto x) { return std::exp(x); };
constexpr auto kLog = [](auto x) { return std::log(x); };
constexpr auto kSin = [](auto x) { return std::sin(x); };
constexpr auto kCos = [](auto x) { return std::cos(x); };
constexpr auto kTan = [](auto x) { return std::tan(x); };
constexpr auto kAsin = [](auto x) { return std::asin(x); };
constexpr auto kAcos = [](auto x) { return std::acos(x); };
constexpr auto kAtan = [](auto x) { return std::atan(x); };
constexpr auto kSinh = [](auto x) { return std::sinh(x); };
constexpr auto kCosh = [](auto x) { return std::cosh(x); };
constexpr auto kTanh = [](auto x) { return std::tanh(x); };
constexpr auto kAsinh = [](auto x) { return std::asinh(x); };
constexpr auto kAcosh = [](auto x) { return std::acosh(x); };
constexpr auto kAtanh = [](auto x) { return std::atanh(x); };
constexpr auto kErf = [](auto x) { return std::erf(x); };
constexpr auto kErfc = [](auto x) { return std::erfc(x); };
constexpr auto kSigmoid = []<class T>(T x) { return T(1) / (T(1) + std::exp(-x)); };
constexpr auto kFloor = [](auto x) { return std::floor(x); };
constexpr auto kCeil = [](auto x) { return std::ceil(x); };

// Halves go to the even neighbour.
constexpr auto kRound = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    return std::nearbyint(x);
  }
};

constexpr auto kSign = []<class T>(T x) -> T {
  if constexpr (kIsComplex<T>) {
    return x == T(0) ? T(0) : x / std::abs(x);
  } else {
    // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
    return x != x ? x : static_cast<T>((x > 0) - (x < 0));
  }
};

constexpr auto kExpm1 = []<class T>(T x) -> T {
  if constexpr (kIsComplex<T>) {
    // cos(b) - 1 = -2 sin^2(b / 2), which does not cancel.
    const auto sine = std::sin(x.imag() / 2);
    return {std::expm1(x.real()) * std::cos(x.imag()) - 2 * sine * sine, std::exp(x.real()) * std::sin(x.imag())};
  } else {
    return std::expm1(x);
  }
};

constexpr auto kLog1p = []<class T>(T x) -> T {
  if constexpr (kIsComplex<T>) {
    if (!(std::norm(x) < 0.25)) return std::log(x + T(1));
    return {std::log1p(2 * x.real() + std::norm(x)) / 2, std::atan2(x.imag(), 1 + x.real())};
  } else {
    return std::log1p(x);
  }
};

// The gradient ops take the function's result y, and the gradient dy of that result.
constexpr auto kTanhGrad = []<class T>(T y, T dy) { return dy * (T(1) - y * y); };
constexpr auto kSigmoidGrad = []<class T>(T y, T dy) { return dy * y * (T(1) - y); };
// In these a zero gradient stays zero where the derivative is infinite.
constexpr auto kSqrtGrad = []<class T>(T y, T dy) { return dy == T(0) ? dy : T(0.5) * dy / Conjugate(y); };
constexpr auto kRsqrtGrad = []<class T>(T y, T dy) {
  return dy == T(0) ? dy : T(-0.5) * (dy * Conjugate(y)) * Conjugate(y * y);
};
constexpr auto kReciprocalGrad = []<class T>(T y, T dy) { return dy == T(0) ? dy : -dy * Conjugate(y * y); };

Expr Apply(std::string_view op, Expr x) { return x.context->Op(op, {x}); }

// The gradient of a holomorphic function whose derivative, from its argument x and result y, is kDerivative(x, y).
template <auto kDerivative>
void Chain(GradientContext& g) {
  g.set(0, g.grad() * g.Conj(kDerivative(g.input(0), g.output(0))));
}

// Twice the reciprocal of the square root of pi.
constexpr double kErfScale = 1.1283791670955126;

constexpr auto kAbsSlope = [](Expr x, Expr) { return Apply("Sign", x); };
constexpr auto kSquareSlope = [](Expr x, Expr) { return x * 2.0; };
constexpr auto kExpSlope = [](Expr, Expr y) { return y; };
constexpr auto kExpm1Slope = [](Expr x, Expr) { return Apply("Exp", x); };
constexpr auto kLogSlope = [](Expr x, Expr) { return Apply("Reciprocal", x); };
constexpr auto kLog1pSlope = [](Expr x, Expr) { return Apply("Reciprocal", x + 1.0); };
constexpr auto kSinSlope = [](Expr x, Expr) { return Apply("Cos", x); };
constexpr auto kCosSlope = [](Expr x, Expr) { return -Apply("Sin", x); };
constexpr auto kTanSlope = [](Expr, Expr y) { return y * y + 1.0; };
constexpr auto kAsinSlope = [](Expr x, Expr) { return Apply("Rsqrt", 1.0 - x * x); };
constexpr auto kAcosSlope = [](Expr x, Expr) { return -Apply("Rsqrt", 1.0 - x * x); };
constexpr auto kAtanSlope = [](Expr x, Expr) { return Apply("Reciprocal", 1.0 + x * x); };
constexpr auto kSinhSlope = [](Expr x, Expr) { return Apply("Cosh", x); };
constexpr auto kCoshSlope = [](Expr x, Expr) { return Apply("Sinh", x); };
constexpr auto kAsinhSlope = [](Expr, Expr y) { return Apply("Reciprocal", Apply("Cosh", y)); };
constexpr auto kAcoshSlope = [](Expr, Expr y) { return Apply("Reciprocal", Apply("Sinh", y)); };
constexpr auto kAtanhSlope = [](Expr x, Expr) { return Apply("Reciprocal", 1.0 - x * x); };
constexpr auto kErfSlope = [](Expr x, Expr) { return Apply("Exp", -(x * x)) * kErfScale; };
constexpr auto kErfcSlope = [](Expr x, Expr) { return Apply("Exp", -(x * x)) * -kErfScale; };

void NegGradient(GradientContext& g) { g.set(0, -g.grad()); }
void SignGradient(GradientContext& g) { g.set(0, g.ZerosLike(g.input(0))); }

// Who conjugates y for a gradient op. TanhGrad and SigmoidGrad leave it to their caller.
enum class Conjugator : uint8_t { kOp, kCaller };

// For an op that has a gradient op of its own.
template <OpName kGradientOp, Conjugator kConjugator = Conjugator::kOp>
void OwnGradient(GradientContext& g) {
  const Expr y = kConjugator == Conjugator::kOp ? g.output(0) : g.Conj(g.output(0));
  g.set(0, g.Op(kGradientOp.text, {y, g.grad()}));
}

// The gradient of a gradient op, dy conj(f(y)) or dy f(y), where f has the derivative kDerivative(y).
template <auto kDerivative, Conjugator kConjugator>
void SecondGradient(GradientContext& g) {
  const Expr y = g.input(0);
  if (g.needs(0)) {
    const Expr product = kConjugator == Conjugator::kOp ? g.Conj(g.grad()) * g.input(1) : g.grad() * g.Conj(g.input(1));
    g.set(0, product * g.Conj(kDerivative(y)));
  }
  if (g.needs(1)) g.set(1, g.Op(g.op(), {g.Conj(y), g.grad()}));
}

constexpr auto kTanhCurve = [](Expr y) { return y * -2.0; };
constexpr auto kSigmoidCurve = [](Expr y) { return 1.0 - y * 2.0; };
constexpr auto kSqrtCurve = [](Expr y) { return -0.5 / (y * y); };
constexpr auto kRsqrtCurve = [](Expr y) { return y * y * -1.5; };
constexpr auto kReciprocalCurve = [](Expr y) { return y * -2.0; };

template <auto kTypes, auto kFunction, int kCycles = 1>
constexpr OpRecord Unary(std::string_view name, void (*gradient)(GradientContext&)) {
  return ElementwiseOp(name, UnchangedShape, Elementwise<kTypes, kFunction, kCycles>, gradient);
}

template <auto kFunction>
constexpr OpRecord Transcendental(std::string_view name, void (*gradient)(GradientContext&)) {
  return Unary<kFloatAndComplexTypes, kFunction, 40>(name, gradient);
}

template <auto kFunction, auto kCurve, Conjugator kConjugator = Conjugator::kOp>
constexpr OpRecord GradientOp(std::string_view name) {
  return ElementwiseOp(name, SameSizeShape, Elementwise<kFloatAndComplexTypes, kFunction, 3>,
                       SecondGradient<kCurve, kConjugator>);
}

constexpr OpRecord kOps[] = {
    Unary<kSignedNumberTypes, kNeg>("Neg", NegGradient),
    Unary<kFloatTypes + kSignedTypes, kAbs>("Abs", Chain<kAbsSlope>),
    Unary<kSignedNumberTypes, kSign>("Sign", SignGradient),
    Unary<kNumberTypes, kSquare>("Square", Chain<kSquareSlope>),
    Unary<kFloatTypes, kFloor, 4>("Floor", ZeroGradient),
    Unary<kFloatTypes, kCeil, 4>("Ceil", ZeroGradient),
    Unary<kFloatTypes + kSignedTypes, kRound, 4>("Round", ZeroGradient),
    Unary<kFloatTypes + kSignedTypes, kRound, 4>("Rint", ZeroGradient),
    Unary<kFloatTypes, kErf, 40>("Erf", Chain<kErfSlope>),
    Unary<kFloatTypes, kErfc, 40>("Erfc", Chain<kErfcSlope>),
    Unary<kFloatAndComplexTypes, kSqrt, 8>("Sqrt", OwnGradient<"SqrtGrad">),
    Unary<kFloatAndComplexTypes, kRsqrt, 12>("Rsqrt", OwnGradient<"RsqrtGrad">),
    Unary<kFloatAndComplexTypes, kReciprocal, 5>("Reciprocal", OwnGradient<"ReciprocalGrad">),
    Unary<kFloatAndComplexTypes, kReciprocal, 5>("Inv", OwnGradient<"InvGrad">),
    Transcendental<kExp>("Exp", Chain<kExpSlope>),
    Transcendental<kExpm1>("Expm1", Chain<kExpm1Slope>),
    Transcendental<kLog>("Log", Chain<kLogSlope>),
    Transcendental<kLog1p>("Log1p", Chain<kLog1pSlope>),
    Transcendental<kSin>("Sin", Chain<kSinSlope>),
    Transcendental<kCos>("Cos", Chain<kCosSlope>),
    Transcendental<kTan>("Tan", Chain<kTanSlope>),
    Transcendental<kAsin>("Asin", Chain<kAsinSlope>),
    Transcendental<kAcos>("Acos", Chain<kAcosSlope>),
    Transcendental<kAtan>("Atan", Chain<kAtanSlope>),
    Transcendental<kSinh>("Sinh", Chain<kSinhSlope>),
    Transcendental<kCosh>("Cosh", Chain<kCoshSlope>),
    Transcendental<kTanh>("Tanh", OwnGradient<"TanhGrad", Conjugator::kCaller>),
    Transcendental<kAsinh>("Asinh", Chain<kAsinhSlope>),
    Transcendental<kAcosh>("Acosh", Chain<kAcoshSlope>),
    Transcendental<kAtanh>("Atanh", Chain<kAtanhSlope>),
    Transcendental<kSigmoid>("Sigmoid", OwnGradient<"SigmoidGrad", Conjugator::kCaller>),
    GradientOp<kTanhGrad, kTanhCurve, Conjugator::kCaller>("TanhGrad"),
    GradientOp<kSigmoidGrad, kSigmoidCurve, Conjugator::kCaller>("SigmoidGrad"),
    GradientOp<kSqrtGrad, kSqrtCurve>("SqrtGrad"),
    GradientOp<kRsqrtGrad, kRsqrtCurve>("RsqrtGrad"),
    GradientOp<kReciprocalGrad, kReciprocalCurve>("ReciprocalGrad"),
    GradientOp<kReciprocalGrad, kReciprocalCurve>("InvGrad"),
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
