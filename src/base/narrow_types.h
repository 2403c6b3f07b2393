#pragma once

// The floats of 8 bits and the integers of 4, which are stored and cast but not computed with. Each takes a byte.

#include "runnel/tensor.h"

namespace runnel {

inline bool IsNarrowType(DataType type) { return type >= DT_FLOAT8_E5M2 && type <= DT_UINT4; }

// The same values as floats or int8.
Tensor WidenNarrow(const Tensor& narrow);
// Floats round to the nearest, ties to even, and overflow to infinity or, where the type has none, to NaN. Integers
// wrap.
void CastToNarrow(const Tensor& from, Tensor& narrow);

}  // namespace runnel
