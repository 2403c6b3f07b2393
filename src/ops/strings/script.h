#pragma once

#include <cstdint>
#include <functional>

#include "ops/kernel_context.h"

namespace runnel {

inline constexpr int32_t kUnknownScript = 103;

// A function from a code point to ICU's number for its script, for the kernel that `node` prepares.
std::function<int32_t(int32_t)> ScriptLookup(KernelContext& node);

}  // namespace runnel
