#include "ops/ragged/row_splits.h"

#include <algorithm>

#include "base/error.h"

namespace runnel {

RowSplits::RowSplits(const Tensor& splits) : splits_(CastTo(splits, DT_INT64)) {
  Require(splits.dims() == 1, "row splits must be a vector, not of shape {}", splits.shape());
}

void RowSplits::CheckWithin(int64_t values) const {
  const auto splits = splits_.values<int64_t>();
  Require(!splits.empty(), "row splits must not be empty");
  Require(splits[0] >= 0 && std::is_sorted(splits.begin(), splits.end()), "row splits must be sorted and not negative");
  Require(back() <= values, "row splits end at {}, beyond the {} values", back(), values);
}

void RowSplits::Check(int64_t values) const {
  CheckWithin(values);
  Require((*this)[0] == 0 && back() == values, "row splits must run from 0 to {}, not from {} to {}", values,
          (*this)[0], back());
}

int64_t RowsOfSplits(int64_t splits) {
  Require(splits != 0, "row splits must not be empty");
  return splits < 0 ? splits : splits - 1;
}

std::vector<std::vector<int64_t>> UniformSplits(const TensorShape& shape) {
  std::vector<std::vector<int64_t>> levels;
  int64_t rows = 1;
  for (int axis = 1; axis < shape.rank(); ++axis) {
    rows = CheckedMul(rows, shape[axis - 1]);
    std::vector<int64_t>& splits = levels.emplace_back(rows + 1);
    for (int64_t row = 0; row <= rows; ++row) splits[row] = row * shape[axis];
  }
  return levels;
}

}  // namespace runnel
