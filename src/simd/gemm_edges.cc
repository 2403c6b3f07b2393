// What comes before and after the tiles of a matrix product: packing and epilogues.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "simd/gemm_kernels.h"
#include "simd/transpose.h"

// clang-format off
#include "simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/gemm_edges.cc"
#include <hwy/foreach_target.h>
#include "simd/gemm-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {
namespace {

template <Activation kActivation>
HWY_INLINE Floats Activate(Floats x, [[maybe_unused]] Floats alpha, [[maybe_unused]] Floats beta) {
  using enum Activation;
  if constexpr (kActivation == kClamp) return AtMost(AtLeast(x, alpha), beta);
  if constexpr (kActivation == kLeakyRelu || kActivation == kPrelu) return LeakyRelu(x, alpha);
  if constexpr (kActivation == kSigmoid) return Sigmoid(x);
  if constexpr (kActivation == kTanh) return Tanh(x);
  if constexpr (kActivation == kSwish) return Swish(x);
  if constexpr (kActivation == kHardSwish) return HardSwish(x);
  if constexpr (kActivation == kGelu) return Gelu(x);
  if constexpr (kActivation == kGeluTanh) return GeluTanh(x);
  if constexpr (kActivation == kElu) return Elu(x);
  return x;
}

template <Activation kActivation>
void FinishWith(const float* from, int64_t from_stride, float* to, Rows to_rows, int64_t rows, int64_t columns,
                const Epilogue& epilogue) {
  const Floats alpha = Splat(epilogue.alpha);
  const Floats beta = Splat(epilogue.beta);
  const Floats min = Splat(epilogue.min);
  const Floats max = Splat(epilogue.max);
  const float* slopes = epilogue.slopes;
  const float* residual = epilogue.residual;
  const bool before = residual != nullptr && !epilogue.residual_after;
  const bool after = residual != nullptr && epilogue.residual_after;
  const bool clamps = epilogue.min != Epilogue().min || epilogue.max != Epilogue().max;
  for (int64_t row = 0; row < rows; ++row, from += from_stride) {
    const int64_t offset = to_rows[row];
    ForEachVector(columns, [&](int64_t i, auto lanes) RUNNEL_INLINE {
      Floats x = lanes.Load(from + i);
      if (before) x += lanes.Load(residual + offset + i);
      x = Activate<kActivation>(x, kActivation == Activation::kPrelu ? lanes.Load(slopes + i) : alpha, beta);
      if (after) x += lanes.Load(residual + offset + i);
      if (clamps) x = AtMost(AtLeast(x, min), max);
      lanes.Store(x, to + offset + i);
    });
  }
}

void Finish(const float* from, int64_t from_stride, float* to, Rows to_rows, int64_t rows, int64_t columns,
            const Epilogue& epilogue) {
  using enum Activation;
  static constexpr decltype(&FinishWith<kNone>) kByActivation[] = {
      FinishWith<kNone>,    FinishWith<kClamp>,    FinishWith<kLeakyRelu>, FinishWith<kPrelu>,
      FinishWith<kSigmoid>, FinishWith<kTanh>,     FinishWith<kSwish>,     FinishWith<kHardSwish>,
      FinishWith<kGelu>,    FinishWith<kGeluTanh>, FinishWith<kElu>};
  if (to_rows.offsets == nullptr && from_stride == columns && to_rows.stride == columns &&
      epilogue.activation != kPrelu) {
    columns *= std::exchange(rows, 1);
  }
  kByActivation[static_cast<int>(epilogue.activation)](from, from_stride, to, to_rows, rows, columns, epilogue);
}

void PackPanel(const RightMatrix& b, int64_t depth, int64_t columns, const float* scale, float* panel) {
  const int64_t width = DivideUp(columns, kLanes) * kLanes;
  const float* from = b.data;
  int64_t from_stride = b.row_stride;
  if (b.column_stride != 1 && columns > 1) {
    if (b.row_stride == 1) {
      simd::TransposeMatrix(from, b.column_stride, panel, width, columns, depth);
    } else {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t i = 0; i < columns; ++i) panel[k * width + i] = from[k * b.row_stride + i * b.column_stride];
      }
    }
    if (scale == nullptr && width == columns) return;
    from = panel;
    from_stride = width;
  }
  for (int64_t k = 0; k < depth; ++k, from += from_stride, panel += width) {
    ForEachVector(columns, [&](int64_t i, auto lanes) RUNNEL_INLINE {
      // The hardware follows no stride that leaves the page.
      PrefetchToL2(reinterpret_cast<uintptr_t>(from + i) + 8 * sizeof(float) * from_stride);
      const Floats x = lanes.Load(from + i);
      StoreAll(scale != nullptr ? x * lanes.Load(scale + i) : x, panel + i);
    });
  }
}

void ScaleRows(const float* panel, const float* factors, int64_t depth, int64_t width, float* to) {
  for (int64_t k = 0; k < depth; ++k) {
    const Floats factor = Splat(factors[k]);
    for (int64_t i = k * width; i < (k + 1) * width; i += kLanes) StoreAll(LoadAll(panel + i) * factor, to + i);
  }
}

}  // namespace
}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel::simd {

void Finish(const float* from, int64_t from_stride, float* to, Rows to_rows, int64_t rows, int64_t columns,
            const Epilogue& epilogue) {
  RUNNEL_DISPATCH(Finish)(from, from_stride, to, to_rows, rows, columns, epilogue);
}

void PackPanel(const RightMatrix& b, int64_t depth, int64_t columns, const float* scale, float* panel) {
  RUNNEL_DISPATCH(PackPanel)(b, depth, columns, scale, panel);
}

void ScaleRows(const float* panel, const float* factors, int64_t depth, int64_t width, float* to) {
  RUNNEL_DISPATCH(ScaleRows)(panel, factors, depth, width, to);
}

}  // namespace runnel::simd
#endif
