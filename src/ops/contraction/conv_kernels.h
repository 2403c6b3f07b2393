#pragma once

// The kernels of the convolutions, on tensors that have their channels last and are not empty.

#include <cstdint>
#include <functional>
#include <memory>

#include "ops/contraction/weights.h"
#include "ops/kernel_context.h"
#include "simd/conv.h"

namespace runnel {

// Which of the three tensors of a convolution is computed from the other two, as a result or as a gradient.
enum class ConvResult : uint8_t { kInput, kFilter, kOutput };

// Indexed by ConvResult.
using ConvTensors = std::array<Tensor*, 3>;
using ConvKernel = std::function<void(KernelContext&, const ConvTensors&)>;

// Unless the filter is the result it must be input 1. Floats get the node's epilogue, if it has one.
ConvKernel PrepareConvKernel(KernelContext& k, const simd::ConvShape& shape, ConvResult result);

// A convolver with its weights: packed once if the filter is constant, and otherwise on every run.
class PreparedConv {
 public:
  PreparedConv(KernelContext& k, int filter_input, std::shared_ptr<const simd::Convolver> convolver,
               ChannelEpilogue epilogue);

  void Run(KernelContext& k, Span<const simd::ChannelSlab> input, float* output) const;

 private:
  int filter_input_;
  std::shared_ptr<const simd::Convolver> convolver_;
  ChannelEpilogue epilogue_;
  std::shared_ptr<const float> weights_;
};

}  // namespace runnel
