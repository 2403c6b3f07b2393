#pragma once

#include <cstdint>
#include <vector>

#include "base/tensor_util.h"
#include "runnel/tensor.h"

namespace runnel {

// Where the rows of a ragged tensor start and end, from a tensor of either index type.
class RowSplits {
 public:
  explicit RowSplits(const Tensor& splits);

  // INVALID_ARGUMENT unless the splits rise from 0 to `values`.
  void Check(int64_t values) const;
  // The same, but they may start later and end sooner.
  void CheckWithin(int64_t values) const;

  Span<const int64_t> all() const { return splits_.values<int64_t>(); }
  int64_t size() const { return splits_.NumElements(); }
  int64_t rows() const { return size() - 1; }
  int64_t operator[](int64_t i) const { return splits_.base<int64_t>()[i]; }
  int64_t length(int64_t row) const { return (*this)[row + 1] - (*this)[row]; }
  int64_t back() const { return (*this)[rows()]; }

 private:
  Tensor splits_;
};

// The rows that this many splits describe, either of which may be unknown.
int64_t RowsOfSplits(int64_t splits);

// The splits of the dimensions after the first of a dense tensor, were they ragged.
std::vector<std::vector<int64_t>> UniformSplits(const TensorShape& shape);

}  // namespace runnel
