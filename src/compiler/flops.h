#pragma once

#include "compiler/ir.h"

namespace runnel::ir {

// The multiplications and additions of a matrix product or convolution, counted as if direct, or of those that were
// fused into the op. 0 for other ops and where shapes are not static.
double FlopsOf(const Op& op);

}  // namespace runnel::ir
