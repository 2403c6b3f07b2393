#pragma once

// Converts to and from the one Eigen matrix type that decompositions are instantiated on.

#include <Eigen/Core>

#include "ops/linalg/matrix.h"

namespace runnel::linalg {

template <class T>
using EigenMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

template <class T>
EigenMatrix<T> ToEigen(const Matrix<T>& a) {
  EigenMatrix<T> result(a.rows, a.columns);
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) result(i, j) = a(i, j);
  }
  return result;
}

template <class T>
Matrix<T> FromEigen(const EigenMatrix<T>& a) {
  Matrix<T> result(a.rows(), a.cols());
  for (int64_t i = 0; i < result.rows; ++i) {
    for (int64_t j = 0; j < result.columns; ++j) result(i, j) = a(i, j);
  }
  return result;
}

template <class T>
std::vector<T> FromEigen(const Eigen::Matrix<T, Eigen::Dynamic, 1>& vector) {
  return {vector.data(), vector.data() + vector.size()};
}

}  // namespace runnel::linalg
