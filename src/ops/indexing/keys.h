#pragma once

// Elements of any type as plain keys, so that one loop sorts, searches or tests them all.

#include <cstdint>

#include "runnel/tensor.h"

namespace runnel {

// The key of every NaN, above that of infinity. Among integers it is just the largest.
inline constexpr int64_t kNanKey = INT64_MAX;

// Keys that compare as the real numbers or bools x[first], x[first + stride]... do. Both zeros have one key.
void OrderKeys(const Tensor& x, int64_t first, int64_t stride, int64_t count, int64_t* keys);
Dims OrderKeys(const Tensor& x);

// Whether each number is not zero, as bools of the same shape.
Tensor NonZero(const Tensor& x);

}  // namespace runnel
