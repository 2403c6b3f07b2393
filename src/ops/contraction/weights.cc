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
  if (values.NumElements() == channels) return values;
  if (values.NumElements() != 1)
    Fail(StatusCode::kInternal, "an epilogue has {} values for {} channels", values.NumElements(), channels);
  Tensor repeated(DT_FLOAT, {channels});
  std::fill_n(repeated.base<float>(), channels, values.item<float>());
  return repeated;
}

}  // namespace

const FusedEpilogue& EpilogueOf(const Attrs& attrs, std::string_view name) {
  static const FusedEpilogue nothing;
  return attrs.Has(name) ? attrs.Opaque<FusedEpilogue>(name) : nothing;
}

ChannelEpilogue::ChannelEpilogue(const FusedEpilogue& epilogue, int64_t channels)
    : arrays_(std::make_shared<Arrays>()),
      epilogue_{.residual_after = epilogue.residual == FusedEpilogue::Residual::kAfterActivation,
                .activation = epilogue.activation,
                .alpha = epilogue.alpha,
                .beta = epilogue.beta,
                .min = epilogue.min,
                .max = epilogue.max},
      has_residual_(epilogue.residual != FusedEpilogue::Residual::kNone) {
  const auto keep = [&](const Tensor& values) {
    return arrays_->tensors.emplace_back(ForEachChannel(values, channels)).base<float>();
  };
  for (const FusedEpilogue::Step& step : epilogue.steps) arrays_->steps.push_back({step.kind, keep(step.values)});
  epilogue_.steps = {arrays_->steps};
  if (epilogue.activation == simd::Activation::kPrelu) epilogue_.slopes = keep(epilogue.slopes);
  // Two clamps in a row are one, and tiles apply that while their sums are still in registers.
  if (epilogue_.activation == simd::Activation::kClamp && !epilogue_.residual_after) {
    epilogue_.activation = simd::Activation::kNone;
    epilogue_.min = std::min(std::max(epilogue.alpha, epilogue.min), epilogue.max);
    epilogue_.max = std::min(std::max(epilogue.beta, epilogue.min), epilogue.max);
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

std::shared_ptr<const float> PackMatrixOnce(KernelContext& k, const Tensor& matrix, bool transposed) {
  const int64_t depth = matrix.dim_size(transposed ? -1 : -2);
  const int64_t columns = matrix.dim_size(transposed ? -2 : -1);
  const simd::RightMatrix b = {matrix.base<float>(), transposed ? 1 : columns, transposed ? depth : 1};
  return PackOnce(k, {matrix}, transposed ? "transposed matrix" : "matrix", simd::PackedSize(depth, columns),
                  [&](float* to) { simd::Pack(b, depth, columns, to, k.pool()); });
}

std::shared_ptr<const float> PackFilterOnce(KernelContext& k, const Tensor& filter, const simd::Convolver& convolver) {
  return PackOnce(k, {filter}, convolver.WeightLayout(), convolver.WeightFloats(),
                  [&](float* to) { convolver.PackWeights(filter.base<float>(), to, k.pool()); });
}

}  // namespace runnel
