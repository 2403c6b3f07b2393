// The square root, logarithm and exponential of a matrix.

#include <algorithm>
#include <cmath>

#include "ops/array/gradient_util.h"
#include "ops/linalg/batch.h"
#include "ops/linalg/matrix_expr.h"

namespace runnel::linalg {
namespace {

// The series below are summed where the norm is at most this, so that 26 terms reach the precision of a double.
constexpr double kSmallNorm = 0.25;
constexpr int kTerms = 26;

// The largest sum of magnitudes in a row; NaN if there is one.
template <class T>
double Norm(const Matrix<T>& a) {
  double norm = 0;
  for (int64_t i = 0; i < a.rows && !std::isnan(norm); ++i) {
    double sum = 0;
    for (int64_t j = 0; j < a.columns; ++j) sum += std::abs(a(i, j));
    norm = std::max(sum, norm);
  }
  return norm;
}

// scale * a + shift * I
template <class T>
Matrix<T> Affine(Matrix<T> a, double scale, double shift) {
  for (T& element : a.elements) element *= scale;
  for (int64_t i = 0; i < a.rows; ++i) a(i, i) += shift;
  return a;
}

Matrix<Complex> TriangularRoot(const Matrix<Complex>& upper) {
  Matrix<Complex> root(upper.rows, upper.rows);
  for (int64_t j = 0; j < upper.rows; ++j) {
    root(j, j) = std::sqrt(upper(j, j));
    for (int64_t i = j; i-- > 0;) {
      Complex rest = upper(i, j);
      for (int64_t n = i + 1; n < j; ++n) rest -= root(i, n) * root(n, j);
      root(i, j) = rest == 0.0 ? rest : rest / (root(i, i) + root(j, j));
    }
  }
  return root;
}

// Square roots bring the matrix near the identity, where the series converges.
std::optional<Matrix<Complex>> TriangularLogarithm(Matrix<Complex> upper) {
  constexpr int kMostRoots = 100;
  for (int roots = 0; roots < kMostRoots; ++roots, upper = TriangularRoot(upper)) {
    const Matrix<Complex> x = Affine(upper, 1, -1);
    if (!(Norm(x) <= kSmallNorm)) continue;
    Matrix<Complex> sum(x.rows, x.rows);
    for (int n = kTerms; n > 0; --n) sum = Multiply(x, Affine(sum, -1, 1.0 / n));
    return Affine(sum, std::ldexp(1, roots), 0);
  }
  return std::nullopt;
}

// The Schur form of a real matrix leaves noise in the imaginary parts of its real eigenvalues. For negative ones its
// sign would choose the branch, perhaps differently for two that are equal; without it they get the principal one.
void ClearImaginaryNoise(const Matrix<Complex>& a, Matrix<Complex>& upper) {
  if (std::any_of(a.elements.begin(), a.elements.end(), [](Complex x) { return x.imag() != 0; })) return;
  const double noise = 16 * static_cast<double>(a.rows) * EpsilonOf(DT_DOUBLE) * Norm(a);
  for (int64_t i = 0; i < a.rows; ++i) {
    Complex& value = upper(i, i);
    if (value.real() < -noise && value.imag() != 0 && std::abs(value.imag()) <= noise) value.imag(0);
  }
}

// The result is NaN where there is none in the input's type.
void RootOrLogarithm(KernelContext& k) {
  const bool root = k.op() == "MatrixSquareRoot", real = !DataTypeIsComplex(k.input(0).dtype());
  // Rounding can make a zero eigenvalue negative, with an imaginary root of this relative size.
  const double noise = 4 * std::sqrt(EpsilonOf(k.input(0).dtype()));
  ForEachItem(k, [&](const BatchItem& item) {
    const Matrix<Complex> a = item.Input<Complex>(0);
    std::optional<SchurFactors> schur = FactorSchur(a);
    if (!schur) return item.SetNan(0);
    ClearImaginaryNoise(a, schur->upper);
    const auto upper = root ? TriangularRoot(schur->upper) : TriangularLogarithm(schur->upper);
    if (!upper) return item.SetNan(0);
    const Matrix<Complex> result = Multiply(Multiply(schur->unitary, *upper), schur->unitary.Adjoint());
    const auto imaginary = [limit = noise * Norm(result)](Complex x) { return std::abs(x.imag()) > limit; };
    real&& std::any_of(result.elements.begin(), result.elements.end(), imaginary) ? item.SetNan(0)
                                                                                  : item.Set(0, result);
  });
}

// The derivative of a matrix function along E is the upper right block of its value at [[A, E], [0, A]].
void RootGradient(GradientContext& g) {
  const Expr a = Adjoint(g.input(0)), side = DimOf(a, -1);
  const Expr blocks = Join(Join(a, g.grad(), -1), Join(g.ZerosLike(a), a, -1), -2);
  g.set(0, SplitAt(SplitAt(g.Op(g.op(), {blocks}), side, -2).first, side, -1).second);
}

void Exponential(KernelContext& k) {
  ForEachMatrix(k, []<class T>(const BatchItem& item) {
    const Matrix<T> a = item.Input<T>(0);
    const double norm = Norm(a);
    if (!std::isfinite(norm / kSmallNorm)) return item.SetNan(0);
    const int squarings = norm > kSmallNorm ? std::ilogb(norm / kSmallNorm) + 1 : 0;
    const Matrix<T> x = Affine(a, std::ldexp(1, -squarings), 0);
    Matrix<T> sum = Matrix<T>::Identity(a.rows, a.rows);
    for (int n = kTerms / 2; n > 0; --n) sum = Affine(Multiply(x, sum), 1.0 / n, 1);
    for (int i = 0; i < squarings; ++i) sum = Multiply(sum, sum);
    item.Set(0, sum);
  });
}

const OpRecord kOps[] = {
    {.name = "MatrixSquareRoot", .shape = SquareShape, .run = RootOrLogarithm, .gradient = RootGradient},
    {.name = "MatrixLogarithm", .shape = SquareShape, .run = RootOrLogarithm},
    {.name = "MatrixExponential", .shape = SquareShape, .run = Exponential},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::linalg
