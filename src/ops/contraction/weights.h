#pragma once

// The weights of a contraction, in the form that the vector kernels read.

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "base/error.h"
#include "ops/kernel_context.h"
#include "simd/conv.h"

namespace runnel {

struct OpInstance;

// Whether the op's kernel may be given a stand-in (ops/stored_weight.h) for this input, if it is a constant.
bool TakesStandIn(const OpInstance& op, int input);

// `count` floats, aligned to 64 bytes, that `pack` derives from the constant `sources`. Steps that name the same
// sources and `layout` share them.
std::shared_ptr<const float> PackOnce(KernelContext& k, Span<const Tensor> sources, std::string_view layout,
                                      int64_t count, FunctionRef<void(float*)> pack);

// Writes the packed form of its first argument to its second. It outlives the kernel, so it holds what it needs.
using Packer = std::function<void(const float*, float*, ThreadPool&)>;
enum class Packing : uint8_t {
  kMoves,  // Copies every element to some place, whatever its value, and writes nothing else but zeros.
  kOther,
};
// The same for one weight, which may be a stand-in. If packing only moves its elements, it gives up its own memory.
std::shared_ptr<const float> PackWeightOnce(KernelContext& k, const Tensor& weight, std::string_view layout,
                                            int64_t count, Packing packing, const Packer& pack);

// A constant matrix, or 1x1 filter, as the packed right operand of a product.
std::shared_ptr<const float> PackMatrixOnce(KernelContext& k, const Tensor& weight, bool transposed);
// The same for a constant filter and a convolver.
std::shared_ptr<const float> PackFilterOnce(KernelContext& k, const Tensor& filter,
                                            const std::shared_ptr<const simd::Convolver>& convolver);

}  // namespace runnel
