#include <Eigen/Eigenvalues>

#include "ops/linalg/eigen_matrix.h"

namespace runnel::linalg {
namespace {

template <class Solver, class T>
std::optional<EigenPairs<Complex, Complex>> SolveWith(const Matrix<T>& a, bool with_vectors) {
  if (a.rows == 0) return EigenPairs<Complex, Complex>{};
  const Solver solver(ToEigen(a), with_vectors);
  if (solver.info() != Eigen::Success) return std::nullopt;
  return EigenPairs<Complex, Complex>{FromEigen(solver.eigenvalues()),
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
  const Eigen::ComplexSchur<EigenMatrix<Complex>> schur(ToEigen(a));
  if (schur.info() != Eigen::Success) return std::nullopt;
  return SchurFactors{FromEigen(schur.matrixU()), FromEigen(schur.matrixT())};
}

}  // namespace runnel::linalg
