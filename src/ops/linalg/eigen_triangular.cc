// Products, triangular solves, and the factorisations that are built on Eigen's kernels for those.

#include <Eigen/Cholesky>
#include <Eigen/LU>

#include "ops/linalg/eigen_matrix.h"

namespace runnel::linalg {

template <class T>
Matrix<T> Multiply(const Matrix<T>& a, const Matrix<T>& b) {
  Matrix<T> product(a.rows, b.columns);
  // Read by columns, each matrix is its transpose.
  using Transposed = Eigen::Map<const EigenMatrix<T>>;
  Eigen::Map<EigenMatrix<T>>(product.elements.data(), b.columns, a.rows).noalias() +=
      Transposed(b.elements.data(), b.columns, b.rows) * Transposed(a.elements.data(), a.columns, a.rows);
  return product;
}

template <class T>
Matrix<T> SolveTriangular(const Matrix<T>& a, Triangle triangle, const Matrix<T>& right) {
  if (right.elements.empty()) return right;
  const EigenMatrix<T> matrix = ToEigen(a);
  EigenMatrix<T> x = ToEigen(right);
  if (triangle == Triangle::kLower) matrix.template triangularView<Eigen::Lower>().solveInPlace(x);
  if (triangle == Triangle::kUnitLower) matrix.template triangularView<Eigen::UnitLower>().solveInPlace(x);
  if (triangle == Triangle::kUpper) matrix.template triangularView<Eigen::Upper>().solveInPlace(x);
  return FromEigen(x);
}

template <class T>
LuFactors<T> FactorLu(const Matrix<T>& a) {
  if (a.rows == 0) return {a, {}, 1};
  const Eigen::PartialPivLU<EigenMatrix<T>> lu(ToEigen(a));
  std::vector<int64_t> permutation(a.rows);
  for (int64_t i = 0; i < a.rows; ++i) permutation[lu.permutationP().indices()[i]] = i;
  return {FromEigen(lu.matrixLU()), permutation, static_cast<int>(lu.permutationP().determinant())};
}

template <class T>
std::optional<Matrix<T>> FactorCholesky(const Matrix<T>& a) {
  if (a.rows == 0) return a;
  const Eigen::LLT<EigenMatrix<T>> cholesky(ToEigen(a));
  if (cholesky.info() != Eigen::Success) return std::nullopt;
  Matrix<T> lower = FromEigen(cholesky.matrixLLT());
  for (int64_t i = 0; i < a.rows; ++i) std::fill(lower.row(i) + i + 1, lower.row(i + 1), T{0});
  return lower;
}

template Matrix<double> Multiply(const Matrix<double>&, const Matrix<double>&);
template Matrix<Complex> Multiply(const Matrix<Complex>&, const Matrix<Complex>&);
template Matrix<double> SolveTriangular(const Matrix<double>&, Triangle, const Matrix<double>&);
template Matrix<Complex> SolveTriangular(const Matrix<Complex>&, Triangle, const Matrix<Complex>&);
template LuFactors<double> FactorLu(const Matrix<double>&);
template LuFactors<Complex> FactorLu(const Matrix<Complex>&);
template std::optional<Matrix<double>> FactorCholesky(const Matrix<double>&);
template std::optional<Matrix<Complex>> FactorCholesky(const Matrix<Complex>&);

}  // namespace runnel::linalg
