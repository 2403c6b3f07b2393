#pragma once

// The shapes of a convolution, whichever of its three tensors an op computes. Faults are INVALID_ARGUMENT.

#include <cstdint>
#include <utility>

#include "ops/contraction/window.h"
#include "simd/conv.h"

namespace runnel {

class ConvGeometry {
 public:
  // A depthwise filter ends in [channels, multiplier], and any other in [channels of a group, outputs].
  ConvGeometry(WindowAttrs window, bool depthwise) : window_(std::move(window)), depthwise_(depthwise) {}

  const ImageLayout& layout() const { return window_.layout; }
  // Both shapes must have the layout's rank, and may be partial.
  Shape OutputShape(const Shape& input, const Shape& filter) const;
  // For an op that computes `result`, the gradient of the input or of the filter, from that of the output.
  void CheckGradient(const Shape& input, const Shape& filter, const Shape& gradient, const Shape& result) const;
  // For full shapes that OutputShape accepts, where none of the three is empty.
  simd::ConvShape KernelShape(const Shape& input, const Shape& filter) const;

 private:
  WindowAxis Axis(int i, const Shape& input, const Shape& filter) const;

  WindowAttrs window_;
  bool depthwise_;
};

}  // namespace runnel
