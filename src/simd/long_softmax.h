#pragma once

#include <cstdint>

#include "base/thread_pool.h"

namespace runnel::simd {

// Rows from this length on, such as the scores of a vocabulary, are worth sharing between threads.
inline constexpr int64_t kLongRow = 16384;

// The floats of scratch that each row needs.
int64_t LongSoftmaxScratch(int64_t length);
// Softmax, or its logarithm, in pieces of rows that do not depend on the pool. `out` may be `in`.
void LongSoftmax(bool log, const float* in, float* out, int64_t rows, int64_t length, float* scratch, ThreadPool& pool);

}  // namespace runnel::simd
