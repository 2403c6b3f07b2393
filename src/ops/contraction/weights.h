#pragma once

// The weights and the epilogue of one contraction, in the form that the vector kernels read.

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/error.h"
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

  // Takes the residual, if there is one, from the last input.
  simd::Epilogue For(const KernelContext& k) const {
    simd::Epilogue epilogue = epilogue_;
    if (!has_residual_) return epilogue;
    const Tensor& residual = k.input(k.num_inputs() - 1);
    if (residual.NumElements() != k.output_shape(0).num_elements())
      Fail(StatusCode::kInternal, "a residual of shape {} does not fit {}", residual.shape(), k.output_shape(0));
    epilogue.residual = residual.base<float>();
    return epilogue;
  }

 private:
  // What `epilogue_` points into.
  struct Arrays {
    std::vector<Tensor> tensors;
    std::vector<simd::ColumnStep> steps;
  };

  std::shared_ptr<Arrays> arrays_;
  simd::Epilogue epilogue_;
  bool has_residual_;
};

// `count` floats, aligned to 64 bytes, that `pack` derives from the constant `sources`. Steps that name the same
// sources and `layout` share them.
std::shared_ptr<const float> PackOnce(KernelContext& k, Span<const Tensor> sources, std::string_view layout,
                                      int64_t count, FunctionRef<void(float*)> pack);

// A constant matrix, or 1x1 filter, as the packed right operand of a product.
std::shared_ptr<const float> PackMatrixOnce(KernelContext& k, const Tensor& matrix, bool transposed);
// The same for a constant filter and a convolver.
std::shared_ptr<const float> PackFilterOnce(KernelContext& k, const Tensor& filter, const simd::Convolver& convolver);

}  // namespace runnel
