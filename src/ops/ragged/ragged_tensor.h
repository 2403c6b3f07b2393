#pragma once

#include <cstdint>
#include <vector>

#include "ops/op.h"
#include "ops/ragged/row_splits.h"
#include "ops/sparse/rows.h"

namespace runnel {

// Flat values, cut into rows by the last splits, whose rows are cut by those before, and so on.
struct RaggedTensor {
  // From the first `ragged_rank` inputs and the one after them. Fails unless each level lies within the next.
  static RaggedTensor FromInputs(const KernelContext& k, int ragged_rank);

  int ragged_rank() const { return static_cast<int>(splits.size()); }
  // The size of the outermost dimension. Without splits the values must not be a scalar.
  int64_t rows() const { return splits.empty() ? values.dim_size(0) : std::ssize(splits[0]) - 1; }
  // These rows, which must be in range, of a tensor that has splits.
  RaggedTensor Gather(Span<const int64_t> rows) const;
  // Sets all the outputs: the splits, then the values.
  void Emit(KernelContext& k) const;

  std::vector<Positions> splits;
  Tensor values;
};

// Checks the ranks of the inputs that FromInputs reads, and returns the shape of the values.
const Shape& RaggedValuesShape(const ShapeContext& c, int ragged_rank);

// Inputs [begin, end) as a list argument.
std::vector<Expr> InputRange(GradientContext& g, int begin, int end);

}  // namespace runnel
