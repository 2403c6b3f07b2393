#pragma once

#include <optional>

#include "compiler/ir.h"
#include "ops/contraction/fused.h"
#include "simd/conv.h"

namespace runnel::ir {

// A planar convolution of floats, fused or plain, with its channels last, a constant filter, and known shapes that are
// not empty.
struct Convolution {
  // Empty if `op` is null or anything else.
  static std::optional<Convolution> Of(Op* op);

  Value* input() const { return op->inputs[0]; }
  Value* filter() const { return op->inputs[1]; }
  Value* residual() const { return op->inputs.size() > 2 ? op->inputs[2] : nullptr; }
  // Whether each output pixel comes from a single pixel, and the first from the first.
  bool SamplesPixels() const;
  // Whether it is a product of the pixels and a matrix.
  bool IsPointwise() const;
  // Those that a fused convolution reads, the epilogue always among them.
  Attrs FusedAttrs() const;

  Op* op;
  bool depthwise;
  simd::ConvShape shape;
  FusedEpilogue epilogue;
};

}  // namespace runnel::ir
