// QR and singular value decompositions.

#include <Eigen/Householder>
#include <Eigen/SVD>
#include <numeric>

#include "ops/linalg/eigen_matrix.h"

namespace runnel::linalg {

// The reflections are applied one at a time: Eigen's blocked HouseholderQR takes several times as long to compile.
template <class T>
QrFactors<T> FactorQr(const Matrix<T>& a, bool full, bool pivot) {
  const int64_t m = a.rows, n = a.columns, steps = std::min(m, n), kept = full ? m : steps;
  EigenMatrix<T> packed = ToEigen(a), q = ToEigen(Matrix<T>::Identity(m, kept));
  std::vector<T> taus(steps), workspace(std::max(m, n));
  const auto reflect = [&](EigenMatrix<T>& target, int64_t step, int64_t first_column, T tau) {
    target.bottomRightCorner(m - step, target.cols() - first_column)
        .applyHouseholderOnTheLeft(packed.col(step).tail(m - step - 1), tau, workspace.data());
  };
  std::vector<int64_t> order(n);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t step = 0; step < steps; ++step) {
    if (pivot) {
      Eigen::Index longest = 0;
      packed.bottomRightCorner(m - step, n - step).colwise().squaredNorm().maxCoeff(&longest);
      packed.col(step).swap(packed.col(step + longest));
      std::swap(order[step], order[step + longest]);
    }
    double diagonal = 0;
    packed.col(step).tail(m - step).makeHouseholderInPlace(taus[step], diagonal);
    packed(step, step) = diagonal;
    reflect(packed, step, step + 1, taus[step]);
  }
  for (int64_t step = steps; step-- > 0;) reflect(q, step, step, Conjugate(taus[step]));
  Matrix<T> r(kept, n);
  for (int64_t i = 0; i < steps; ++i) {
    for (int64_t j = i; j < n; ++j) r(i, j) = packed(i, j);
  }
  return {FromEigen(q), r, order};
}

// A tall matrix is first made square by QR, and a wide one is the adjoint of a tall one.
template <class T>
std::optional<SvdFactors<T>> FactorSvd(const Matrix<T>& a, SvdVectors vectors) {
  const bool wide = a.rows < a.columns, square = a.rows == a.columns;
  const int64_t side = std::min(a.rows, a.columns);
  QrFactors<T> qr;
  if (!square) qr = FactorQr(wide ? a.Adjoint() : a, vectors == SvdVectors::kFull, true);
  Matrix<T> core = square ? a : qr.r;
  core.elements.resize(side * side);
  core.rows = side;
  SvdFactors<T> result;
  if (side > 0) {
    const EigenMatrix<T> matrix = ToEigen(wide ? core.Adjoint() : core);
    if (!matrix.allFinite()) return std::nullopt;
    const Eigen::JacobiSVD<EigenMatrix<T>, Eigen::NoQRPreconditioner> svd(
        matrix, vectors == SvdVectors::kNone ? 0 : Eigen::ComputeFullU | Eigen::ComputeFullV);
    result.values = FromEigen(svd.singularValues());
    if (vectors == SvdVectors::kNone) return result;
    result.u = FromEigen(svd.matrixU());
    result.v = FromEigen(svd.matrixV());
  }
  if (square || vectors == SvdVectors::kNone) return result;

  Matrix<T>&tall = wide ? result.v : result.u, &small = wide ? result.u : result.v;
  Matrix<T> rotation = Matrix<T>::Identity(qr.q.columns, qr.q.columns), unpivoted(side, side);
  for (int64_t i = 0; i < side; ++i) {
    std::copy_n(tall.row(i), side, rotation.row(i));
    std::copy_n(small.row(i), side, unpivoted.row(qr.order[i]));
  }
  tall = Multiply(qr.q, rotation);
  small = unpivoted;
  return result;
}

template QrFactors<double> FactorQr(const Matrix<double>&, bool, bool);
template QrFactors<Complex> FactorQr(const Matrix<Complex>&, bool, bool);
template std::optional<SvdFactors<double>> FactorSvd(const Matrix<double>&, SvdVectors);
template std::optional<SvdFactors<Complex>> FactorSvd(const Matrix<Complex>&, SvdVectors);

}  // namespace runnel::linalg
