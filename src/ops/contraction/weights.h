#pragma once

// The weights of a contraction, in the form that the vector kernels read.

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/error.h"
#include "ops/kernel_context.h"
#include "simd/conv.h"

namespace runnel {

// `count` floats, aligned to 64 bytes, that `pack` derives from the constant `sources`. Steps that name the same
// sources and `layout` share them.
std::shared_ptr<const float> PackOnce(KernelContext& k, Span<const Tensor> sources, std::string_view layout,
                                      int64_t count, FunctionRef<void(float*)> pack);

// A constant matrix, or 1x1 filter, as the packed right operand of a product.
std::shared_ptr<const float> PackMatrixOnce(KernelContext& k, const Tensor& matrix, bool transposed);
// The same for a constant filter and a convolver.
std::shared_ptr<const float> PackFilterOnce(KernelContext& k, const Tensor& filter, const simd::Convolver& convolver);

}  // namespace runnel
