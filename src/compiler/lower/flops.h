#pragma once

#include "compiler/ir/program.h"

namespace runnel::ir {

// The multiplications and additions of the products and convolutions that a step has just done, counted as if direct.
double FlopsOf(const Op& op, Span<const Tensor* const> inputs, const Tensor& output);

}  // namespace runnel::ir
