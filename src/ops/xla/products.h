#pragma once

// The dimension numbers of XLA's products, checked against the operands' ranks.

#include <string>

#include "ops/xla/arrays.h"

namespace runnel::xla {

struct DotNumbers {
  DotNumbers(const Attrs& attrs, int lhs_rank, int rhs_rank);
  // Of the Einsum that does the same.
  std::string Equation() const;

  // For each operand. The result has the batch axes, and then the free axes of each.
  Dims batch[2];
  Dims contracted[2];
  Dims free[2];
};

// The axes of each tensor of a convolution, in the order that TensorFlow's have by default.
struct ConvNumbers {
  ConvNumbers(const Attrs& attrs, int rank);

  Dims input;   // Batch, spatial axes, features.
  Dims filter;  // Spatial axes, input features, output features.
  Dims output;  // As the input.
};

}  // namespace runnel::xla
