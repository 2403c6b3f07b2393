#pragma once

// Functions of whole rows of floats, on the calling thread. Rows are consecutive, and `out` may be `in`.

#include <cstdint>

namespace runnel::simd {

void Softmax(const float* in, float* out, int64_t rows, int64_t length);
void LogSoftmax(const float* in, float* out, int64_t rows, int64_t length);

// y = (x - mean) / sqrt(variance + epsilon) * scale + offset, with the moments taken along a row.
struct RowNorm {
  bool centered = true;  // If not, the mean counts as zero, which makes this an RMS norm.
  bool divides = false;  // By the deviation, rather than multiplying by its inverse.
  float epsilon = 0;
  // One for each column.
  const float* scale = nullptr;
  const float* offset = nullptr;
};
void Normalize(const RowNorm& norm, const float* in, float* out, int64_t rows, int64_t length);

}  // namespace runnel::simd
