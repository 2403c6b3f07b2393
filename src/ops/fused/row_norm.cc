// Layer and RMS normalisation.

#include "ops/fused/fused.h"
#include "ops/op.h"
#include "simd/rows.h"

namespace runnel {
namespace {

Kernel PrepareRowNorm(KernelContext& k) {
  const int64_t length = k.input(1).NumElements();
  if (k.input(2).NumElements() != length || length == 0 || k.input(0).NumElements() % length != 0)
    Fail(StatusCode::kInternal, "a norm's scale {} does not fit {}", k.input(1).shape(), k.input(0).shape());
  return [length, divides = k.attrs().Bool("divides"), rows = k.input(0).NumElements() / length,
          centered = k.attrs().Bool("centered"), epsilon = k.attrs().Float("epsilon")](KernelContext& k) {
    const simd::RowNorm norm{centered, divides, epsilon, k.input(1).base<float>(), k.input(2).base<float>()};
    const float* in = k.input(0).base<float>();
    float* out = k.output(0).base<float>();
    k.pool().For(rows, 40 + length / 2, [&](int64_t begin, int64_t end) {
      simd::Normalize(norm, in + begin * length, out + begin * length, end - begin, length);
    });
  };
}

constexpr OpRecord kOps[] = {{.name = kRowNorm, .shape = UnchangedShape, .prepare = PrepareRowNorm, .flags = kInPlace}};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
