#pragma once

// Pooling of floats whose channels come last, on the calling thread.

#include <cstdint>

#include "runnel/span.h"

namespace runnel::simd {

// The inputs [begin, end) that a window covers along one axis.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};

// As in TensorFlow, kMax passes over NaN and is never below the lowest finite float. kStrictMax is XLA's, which gives
// NaN and minus infinity as they come.
enum class Pooling : uint8_t { kMax, kAverage, kStrictMax };

// Writes one pixel for each of `windows`. It pools that extent of pixels in all the rows, which start at these offsets.
void PoolRow(Pooling pooling, const float* in, Span<const int64_t> rows, Span<const Extent> windows, int64_t channels,
             float* out);

// The reverse for the maximum: adds each pixel of `out_gradient` to `in_gradient` where its window is first largest.
void UnpoolRow(const float* in, Span<const int64_t> rows, Span<const Extent> windows, int64_t channels,
               const float* out_gradient, float* in_gradient);

}  // namespace runnel::simd
