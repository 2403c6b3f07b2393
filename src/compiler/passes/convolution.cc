#include "compiler/passes/convolution.h"

namespace runnel::ir {

std::optional<Convolution> Convolution::Of(Op* op) {
  const Conv* core = op != nullptr && op->region != nullptr ? op->as<Conv>() : nullptr;
  if (core == nullptr || core->op.kind == ConvOp::Kind::kTransposed || !op->inputs[1]->is_constant() ||
      !IsFloats(op->inputs[0]) || !IsFloats(op->output()))
    return std::nullopt;
  return Convolution{op, core->op};
}

bool Convolution::SamplesPixels() const {
  return !is_depthwise() && Reach(0) == 1 && Reach(1) == 1 && conv.window.pads_before == Dims{0, 0} &&
         conv.window.pads_after == Dims{0, 0};
}

bool Convolution::IsPointwise() const {
  return SamplesPixels() && conv.window.strides == Dims{1, 1} && image()->dim(3) == filter()->dim(2);
}

Epilogue Convolution::MoveEpilogue(std::vector<Value*>& inputs) const {
  Epilogue moved = conv.epilogue;
  moved.first_input = static_cast<int>(inputs.size());
  inputs.insert(inputs.end(), op->inputs.end() - moved.operands, op->inputs.end());
  return moved;
}

}  // namespace runnel::ir
