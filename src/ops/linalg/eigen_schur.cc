#include <Eigen/Eigenvalues>

#include "ops/linalg/eigen_matrix.h"

namespace runnel::linalg {

std::optional<EigenPairs<Complex, Complex>> SolveEigen(const Matrix<Complex>& a, bool with_vectors) {
  if (a.rows == 0) return EigenPairs<Complex, Complex>{};
  const Eigen::ComplexEigenSolver<EigenMatrix<Complex>> solver(ToEigen(a), with_vectors);
  if (solver.info() != Eigen::Success) return std::nullopt;
  return EigenPairs<Complex, Complex>{FromEigen(solver.eigenvalues()),
                                      with_vectors ? FromEigen(solver.eigenvectors()) : Matrix<Complex>()};
}

std::optional<SchurFactors> FactorSchur(const Matrix<Complex>& a) {
  if (a.rows == 0) return SchurFactors{};
  const Eigen::ComplexSchur<EigenMatrix<Complex>> schur(ToEigen(a));
  if (schur.info() != Eigen::Success) return std::nullopt;
  return SchurFactors{FromEigen(schur.matrixU()), FromEigen(schur.matrixT())};
}

}  // namespace runnel::linalg
