#include <Eigen/Eigenvalues>

#include "ops/linalg/eigen_matrix.h"

namespace runnel::linalg {

template <class T>
std::optional<EigenPairs<double, T>> SolveHermitianEigen(const Matrix<T>& a, bool with_vectors) {
  if (a.rows == 0) return EigenPairs<double, T>{};
  const Eigen::SelfAdjointEigenSolver<EigenMatrix<T>> solver(
      ToEigen(a), with_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return std::nullopt;
  return EigenPairs<double, T>{FromEigen(solver.eigenvalues()),
                               with_vectors ? FromEigen(solver.eigenvectors()) : Matrix<T>()};
}

template std::optional<EigenPairs<double, double>> SolveHermitianEigen(const Matrix<double>&, bool);
template std::optional<EigenPairs<double, Complex>> SolveHermitianEigen(const Matrix<Complex>&, bool);

}  // namespace runnel::linalg
