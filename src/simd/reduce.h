#pragma once

// Reductions of floats on the calling thread. Sums are not compensated: callers cut long ones into pieces.

#include <cstdint>

namespace runnel::simd {

// The minimum or maximum of anything that holds a NaN is NaN.
enum class Fold : uint8_t { kSum, kProduct, kMin, kMax };

// The pointers are untyped so that loops over other element types can have these signatures too.
struct FoldLoops {
  // out[r] folds the r-th of `rows` consecutive rows of `length` elements.
  void (*rows)(const void* in, int64_t rows, int64_t length, void* out);
  // out[c] folds in[i * stride + c] for i below `length`, for c below `columns`.
  void (*columns)(const void* in, int64_t length, int64_t stride, int64_t columns, void* out);
};

// For the active instruction set.
FoldLoops LoopsOf(Fold fold);

// The first index of the largest of sign * x[i], passing over NaN; 0 if there is none.
int64_t IndexOfLargest(const float* x, int64_t count, float sign);

}  // namespace runnel::simd
