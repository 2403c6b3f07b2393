#pragma once

#include <optional>
#include <vector>

#include "compiler/matching.h"

namespace runnel::ir {

// A plain or depthwise convolution with a constant filter.
struct Convolution {
  // Empty if `op` is null or anything else.
  static std::optional<Convolution> Of(Op* op);

  Value* image() const { return op->inputs[0]; }
  Value* filter() const { return op->inputs[1]; }
  bool is_depthwise() const { return conv.kind == ConvOp::Kind::kDepthwise; }
  bool has_residual() const { return conv.epilogue.residual != 0; }
  // The pixels that the window spans along spatial axis i.
  int64_t Reach(int i) const { return (filter()->shape[i] - 1) * conv.window.dilations[i] + 1; }
  // Whether each output pixel comes from a single pixel, and the first from the first.
  bool SamplesPixels() const;
  // Whether it is a product of the pixels and a matrix.
  bool IsPointwise() const;
  // Appends the operands of the epilogue, and returns it as it reads them there.
  Epilogue MoveEpilogue(std::vector<Value*>& inputs) const;

  Op* op;
  ConvOp conv;
};

}  // namespace runnel::ir
