#include "ops/core/gated_product.h"

#include <algorithm>

#include "ops/contraction/weights.h"
#include "ops/core/interval.h"

namespace runnel {

GatedProduct::GatedProduct(KernelContext& k, const Epilogue& epilogue)
    : pixels_(k.input(0).dim_size(1) * k.input(0).dim_size(2)),
      depth_(k.input(0).dim_size(3)),
      columns_(k.output_shape(0)[3]),
      may_gate_weights_(epilogue.sums_are_inexact && pixels_ >= 2 * columns_),
      weights_(PackMatrixOnce(k, k.input(1), false)),
      epilogue_(k, epilogue, columns_) {}

void GatedProduct::operator()(KernelContext& k) {
  // Gates in this range make nothing overflow, and no weight that matters vanish, whichever side they multiply.
  constexpr float kSmallestGate = 0x1p-60F;
  for (int64_t image = 0; image < k.input(0).dim_size(0); ++image) {
    const float* gates = k.input(2).base<float>() + image * depth_;
    const Interval range = may_gate_weights_ ? IntervalOf(gates, 1, 0, depth_, 1) : Interval();
    if (range.low >= kSmallestGate && range.high <= 1) {
      GateWeights(k, ProductOf(k, image), gates);
    } else {
      GatePixels(k, ProductOf(k, image), gates);
    }
  }
}

simd::Product GatedProduct::ProductOf(KernelContext& k, int64_t image) {
  return {.rows = pixels_,
          .columns = columns_,
          .depth = depth_,
          .a = {k.input(0).base<float>() + image * pixels_ * depth_, {depth_}},
          .b = simd::RightMatrix::Packed(weights_.get()),
          .c = k.output(0).base<float>() + image * pixels_ * columns_,
          .c_rows = {columns_},
          .epilogue = epilogue_.For(k).At(image * pixels_ * columns_, 0)};
}

// A few pixels at a time are gated, and multiplied while they are still in the cache.
void GatedProduct::GatePixels(KernelContext& k, const simd::Product& whole, const float* gates) const {
  constexpr int64_t kFewestRows = 48;
  constexpr int64_t kBlockFloats = 4096;
  const int64_t threads = k.pool().threads();
  const int64_t block_rows = std::max(kFewestRows, kBlockFloats / depth_);
  const int64_t blocks = std::min(pixels_, simd::DivideUp(pixels_, block_rows * threads) * threads);
  const int64_t room = simd::WholeLines(block_rows * depth_);
  auto* scratch = k.Scratch<float>(threads * room);
  const simd::ElementLoop multiply = simd::LoopOf(simd::Binary::kMul);
  const double cycles = static_cast<double>(pixels_ * depth_) * static_cast<double>(columns_) / 16;
  (k.pool().WorthSplitting(cycles) ? k.pool() : ThreadPool::Serial()).Run(blocks, [&](int64_t block, int worker) {
    const simd::Range rows = simd::ShareOf(pixels_, blocks, block);
    float* gated = scratch + worker * room;
    for (int64_t row = 0; row < rows.size(); ++row)
      multiply(whole.a.data + (rows.begin + row) * depth_, gates, gated + row * depth_, depth_);
    simd::Product part = whole;
    part.rows = rows.size();
    part.a.data = gated;
    part.c += rows.begin * columns_;
    part.epilogue = whole.epilogue.At(rows.begin * columns_, 0);
    simd::Multiply(part);
  });
}

// A large image has many more pixels than weights.
void GatedProduct::GateWeights(KernelContext& k, simd::Product product, const float* gates) const {
  auto* gated = k.Scratch<float>(simd::PackedSize(depth_, columns_));
  const simd::ElementLoop multiply = simd::LoopOf(simd::Binary::kMul, simd::Repeat::kSecond);
  for (int64_t column = 0, at = 0; column < columns_; column += simd::PanelWidth()) {
    const int64_t width = simd::PackedSize(1, std::min(simd::PanelWidth(), columns_ - column));
    for (int64_t row = 0; row < depth_; ++row, at += width)
      multiply(weights_.get() + at, gates + row, gated + at, width);
  }
  product.b = simd::RightMatrix::Packed(gated);
  simd::Multiply(product, k.pool());
}

}  // namespace runnel
