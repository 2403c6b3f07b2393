#include "ops/contraction/weights.h"

#include <algorithm>
#include <cstdint>
#include <memory>

#include "base/error.h"
#include "ops/contraction/weight_memory.h"
#include "simd/isa.h"

namespace runnel {
namespace {

Tensor ForEachChannel(const Tensor& values, int64_t channels) {
  if (values.NumElements() == 0 || values.NumElements() == channels) return values;
  Tensor repeated(DT_FLOAT, {channels});
  std::fill_n(repeated.base<float>(), channels, values.item<float>());
  return repeated;
}

const float* DataOrNull(const Tensor& values) { return values.NumElements() > 0 ? values.base<float>() : nullptr; }

}  // namespace

const FusedEpilogue& EpilogueOf(const Attrs& attrs, std::string_view name) {
  static const FusedEpilogue nothing;
  return attrs.Has(name) ? attrs.Opaque<FusedEpilogue>(name) : nothing;
}

ChannelEpilogue::ChannelEpilogue(const FusedEpilogue& epilogue, int64_t channels)
    : given_scale_(epilogue.scale),
      scale_(ForEachChannel(epilogue.scale, channels)),
      bias_(ForEachChannel(epilogue.bias, channels)),
      slopes_(ForEachChannel(epilogue.slopes, channels)),
      steps_{.bias = DataOrNull(bias_),
             .slopes = DataOrNull(slopes_),
             .residual_after = epilogue.residual == FusedEpilogue::Residual::kAfterActivation,
             .activation = epilogue.activation,
             .alpha = epilogue.alpha,
             .beta = epilogue.beta,
             .min = epilogue.min,
             .max = epilogue.max},
      has_residual_(epilogue.residual != FusedEpilogue::Residual::kNone) {
  // Two clamps in a row are one, and tiles apply that while their sums are still in registers.
  if (steps_.activation == simd::Activation::kClamp && !steps_.residual_after) {
    steps_.activation = simd::Activation::kNone;
    steps_.min = std::min(std::max(epilogue.alpha, epilogue.min), epilogue.max);
    steps_.max = std::min(std::max(epilogue.beta, epilogue.min), epilogue.max);
  }
}

std::shared_ptr<const float> PackOnce(KernelContext& k, Span<const Tensor> sources, std::string_view layout,
                                      int64_t count, FunctionRef<void(float*)> pack) {
  return k.Derived<float>(sources, Format("{} for {}", layout, simd::IsaName(simd::ActiveIsa())), [&] {
    std::shared_ptr<float> block = AllocateWeights(k, count);
    pack(block.get());
    return block;
  });
}

std::shared_ptr<const float> PackMatrixOnce(KernelContext& k, const Tensor& matrix, bool transposed,
                                            const ChannelEpilogue& epilogue) {
  const int64_t depth = matrix.dim_size(transposed ? -1 : -2);
  const int64_t columns = matrix.dim_size(transposed ? -2 : -1);
  const simd::RightMatrix b = {matrix.base<float>(), transposed ? 1 : columns, transposed ? depth : 1};
  return PackOnce(k, {matrix, epilogue.given_scale()}, transposed ? "transposed matrix" : "matrix",
                  simd::PackedSize(depth, columns),
                  [&](float* to) { simd::Pack(b, depth, columns, epilogue.scale(), to, k.pool()); });
}

std::shared_ptr<const float> PackFilterOnce(KernelContext& k, const Tensor& filter, const simd::Convolver& convolver,
                                            const ChannelEpilogue& epilogue) {
  return PackOnce(k, {filter, epilogue.given_scale()}, convolver.WeightLayout(), convolver.WeightFloats(),
                  [&](float* to) { convolver.PackWeights(filter.base<float>(), epilogue.scale(), to, k.pool()); });
}

}  // namespace runnel
