#pragma once

#include <cstdint>
#include <memory>

#include "ops/core/epilogue.h"

namespace runnel {

// The kernel of _GatedConv, for tensors that are not empty: (pixels * gates) weights, with gates for each image.
class GatedProduct {
 public:
  GatedProduct(KernelContext& k, const Epilogue& epilogue);

  void operator()(KernelContext& k);

 private:
  // Of one image's pixels as they are.
  simd::Product ProductOf(KernelContext& k, int64_t image);
  void GatePixels(KernelContext& k, const simd::Product& whole, const float* gates) const;
  void GateWeights(KernelContext& k, simd::Product product, const float* gates) const;

  int64_t pixels_;
  int64_t depth_;
  int64_t columns_;
  bool may_gate_weights_;
  std::shared_ptr<const float> weights_;
  TileEpilogue epilogue_;
};

}  // namespace runnel
