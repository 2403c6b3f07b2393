#pragma once

// Tensors filled from a stream. Every element's place in the stream is fixed, so results do not depend on threads.

#include <array>
#include <cstdint>

#include "base/thread_pool.h"
#include "ops/random/philox.h"

namespace runnel {

// Two independent standard normals, by Box and Muller's transform.
std::array<float, 2> NormalPair(uint32_t first, uint32_t second);
std::array<double, 2> NormalPair(const Philox::Block& block);

// Uniform in [0, 1), with as many bits as the mantissa of `type` (float, half or bfloat16) has.
float UnitOfType(DataType type, uint32_t word);

// Floating types.
void FillUniform(const Philox& start, Tensor& out, ThreadPool& pool);
void FillNormal(const Philox& start, Tensor& out, ThreadPool& pool);
// Within two standard deviations.
void FillTruncatedNormal(const Philox& start, Tensor& out, ThreadPool& pool);

// Integers of 32 or 64 bits: any value, or those in [minval, maxval), two scalars of the same type.
void FillBits(const Philox& start, Tensor& out, ThreadPool& pool);
void FillRange(const Philox& start, const Tensor& minval, const Tensor& maxval, Tensor& out, ThreadPool& pool);

}  // namespace runnel
