#pragma once

#include <cstdint>

#include "runnel/tensor.h"

namespace runnel {

// Stores as many `values` as an int16, int32 or int64 tensor has elements. One that does not fit is INVALID_ARGUMENT.
void StoreInts(Tensor& tensor, const int64_t* values);

}  // namespace runnel
