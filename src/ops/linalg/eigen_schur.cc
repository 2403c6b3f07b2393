#include <Eigen/Eigenvalues>

#include "ops/linalg/eigen_matrix.h"

namespace runnel::linalg {
namespace {

// Eigen 3.4 reads outside a complex matrix whose first two rows take ten steps, as they do once there is a NaN. So it
// gets only finite matrices, divided by this power of two to keep them from overflowing.
template <class T>
std::optional<double> ScaleOf(const Matrix<T>& a) {
  if (a.rows == 1) return 1;
  double largest = 0;
  for (const T& x : a.elements) {
    if (!std::isfinite(std::real(x)) || !std::isfinite(std::imag(x))) return std::nullopt;
    largest = std::max({largest, std::abs(std::real(x)), std::abs(std::imag(x))});
  }
  return largest > 1 ? std::ldexp(1, std::min(std::ilogb(largest), 1000)) : 1;
}

template <class Solver, class T>
std::optional<EigenPairs<Complex, Complex>> SolveWith(const Matrix<T>& a, bool with_vectors) {
  if (a.rows == 0) return EigenPairs<Complex, Complex>{};
  const std::optional<double> scale = ScaleOf(a);
  if (!scale) return std::nullopt;
  const Solver solver(EigenMatrix<T>(ToEigen(a) * (1 / *scale)), with_vectors);
  if (solver.info() != Eigen::Success) return std::nullopt;
  return EigenPairs<Complex, Complex>{FromEigen((solver.eigenvalues() * *scale).eval()),
                                      with_vectors ? FromEigen(solver.eigenvectors()) : Matrix<Complex>()};
}

}  // namespace

std::optional<EigenPairs<Complex, Complex>> SolveEigen(const Matrix<double>& a, bool with_vectors) {
  return SolveWith<Eigen::EigenSolver<EigenMatrix<double>>>(a, with_vectors);
}

std::optional<EigenPairs<Complex, Complex>> SolveEigen(const Matrix<Complex>& a, bool with_vectors) {
  return SolveWith<Eigen::ComplexEigenSolver<EigenMatrix<Complex>>>(a, with_vectors);
}

std::optional<SchurFactors> FactorSchur(const Matrix<Complex>& a) {
  if (a.rows == 0) return SchurFactors{};
  const std::optional<double> scale = ScaleOf(a);
  if (!scale) return std::nullopt;
  const Eigen::ComplexSchur<EigenMatrix<Complex>> schur(EigenMatrix<Complex>(ToEigen(a) * (1 / *scale)));
  if (schur.info() != Eigen::Success) return std::nullopt;
  return SchurFactors{FromEigen(schur.matrixU()), FromEigen((schur.matrixT() * *scale).eval())};
}

}  // namespace runnel::linalg
