#pragma once

#include <cstdint>
#include <memory>

#include "ops/kernel_context.h"

namespace runnel {

// Uninitialised floats for packed weights, aligned to 64 bytes. Those of one session lie next to each other in a few
// HugeRegions. They take no memory until they are written, which is quicker after TouchWeights. Safe from many threads.
std::shared_ptr<float> AllocateWeights(KernelContext& k, int64_t count);
void TouchWeights(float* block, int64_t count, ThreadPool& pool);

}  // namespace runnel
