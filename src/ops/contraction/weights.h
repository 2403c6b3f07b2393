#pragma once

// The weights and the epilogue of one contraction, in the form that the vector kernels read.

#include <cstdint>
#include <memory>
#include <string_view>

#include "ops/contraction/fused.h"
#include "ops/kernel_context.h"
#include "simd/conv.h"

namespace runnel {

// That attribute, or an epilogue that does nothing.
const FusedEpilogue& EpilogueOf(const Attrs& attrs, std::string_view name = kEpilogueAttr);

// A FusedEpilogue with a float for every channel. Immutable, and cheap to copy.
class ChannelEpilogue {
 public:
  ChannelEpilogue(const FusedEpilogue& epilogue, int64_t channels);

  // Null if there is none. The kernels leave it to whoever packs the weights.
  const float* scale() const { return scale_.NumElements() > 0 ? scale_.base<float>() : nullptr; }
  // The scale as the compiler gave it, which unlike scale() is the same tensor in every plan.
  const Tensor& given_scale() const { return given_scale_; }
  // Takes the residual, if there is one, from the last input.
  simd::Epilogue For(const KernelContext& k) const {
    simd::Epilogue epilogue = steps_;
    if (has_residual_) epilogue.residual = k.input(k.num_inputs() - 1).base<float>();
    return epilogue;
  }

 private:
  Tensor given_scale_;
  Tensor scale_;
  Tensor bias_;
  Tensor slopes_;
  simd::Epilogue steps_;
  bool has_residual_;
};

// `count` floats, aligned to 64 bytes, that `pack` derives from the constant `sources`. Steps that name the same
// sources and `layout` share them.
std::shared_ptr<const float> PackOnce(KernelContext& k, Span<const Tensor> sources, std::string_view layout,
                                      int64_t count, FunctionRef<void(float*)> pack);

// A constant matrix, or 1x1 filter, as the packed right operand of a product, with the epilogue's scale applied.
std::shared_ptr<const float> PackMatrixOnce(KernelContext& k, const Tensor& matrix, bool transposed,
                                            const ChannelEpilogue& epilogue);
// The same for a constant filter and a convolver.
std::shared_ptr<const float> PackFilterOnce(KernelContext& k, const Tensor& filter, const simd::Convolver& convolver,
                                            const ChannelEpilogue& epilogue);

}  // namespace runnel
