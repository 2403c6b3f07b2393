#include "ops/contraction/weights.h"

#include <cstdint>
#include <memory>

#include "base/error.h"
#include "ops/contraction/weight_memory.h"
#include "simd/isa.h"

namespace runnel {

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
