// Layer and RMS normalisation.

#include "ops/array/axes.h"
#include "ops/core/core_ops.h"
#include "ops/core/epilogue.h"
#include "simd/rows.h"

namespace runnel {
namespace {

Kernel PrepareRowNorm(KernelContext& k) {
  const auto& op = CoreOf<NormOp>(k.attrs());
  const TensorShape& shape = k.input(0).shape();
  if (shape.num_elements() == 0) return [](KernelContext& /*k*/) {};
  const int64_t length = DimProduct(shape, shape.rank() - op.axes);
  return [&op, length, rows = shape.num_elements() / length, scale = ColumnValues(k, 1, length),
          offset = ColumnValues(k, 2, length)](KernelContext& k) {
    const simd::RowNorm norm{op.centered, op.divides, op.epsilon, scale.For(k), offset.For(k)};
    const float* in = k.input(0).base<float>();
    float* out = k.output(0).base<float>();
    k.pool().For(rows, 40 + length / 2, [&](int64_t begin, int64_t end) {
      simd::Normalize(norm, in + begin * length, out + begin * length, end - begin, length);
    });
  };
}

}  // namespace

constinit const OpRecord kNormRecord = {
    .name = "_RowNorm", .shape = UnchangedShape, .prepare = PrepareRowNorm, .flags = kInPlace};

}  // namespace runnel
