#pragma once

#include <cstdint>
#include <memory>

#include "ops/kernel_context.h"

namespace runnel {

// Uninitialised floats for packed weights, aligned to 64 bytes. Those of one session lie next to each other in a few
// HugeRegions. Safe from many threads.
std::shared_ptr<float> AllocateWeights(KernelContext& k, int64_t count);

}  // namespace runnel
