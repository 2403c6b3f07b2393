// Lets convolutions and pooling do the padding that graphs spell out before them.
//
//   Conv(Pad(x), valid) -> Conv(x, explicit)

#include <algorithm>

#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

// A convolution skips the taps that meet its own padding, so its filter must be finite: zero times infinity is NaN.
Value* PaddedConv(Builder& b, const Op& op, ConvOp conv, Value* image, const Pad& pad) {
  if (conv.kind == ConvOp::Kind::kTransposed || conv.window.padding != Padding::kValid ||
      !IsFiniteConstant(op.inputs[1]))
    return nullptr;
  conv.window.padding = Padding::kExplicit;
  conv.window.pads_before = {pad.before[1], pad.before[2]};
  conv.window.pads_after = {pad.after[1], pad.after[2]};
  return b.Convolved(conv, {image, op.inputs[1]});
}

// A zero never wins against what Relu gives, so long as each window holds some of that.
Value* PaddedPool(Rewriter& rewriter, Op* op, const MaxPool& pool, Value* image, const Pad& pad) {
  const simd::Unary before = UnaryOf(image->producer);
  if (before != simd::Unary::kRelu && before != simd::Unary::kRelu6) return nullptr;
  for (const int i : {0, 1}) {
    if (std::max(pad.before[i + 1], pad.after[i + 1]) >= pool.window[i]) return nullptr;
    const bool pads_alone_fill_a_window = pad.before[i + 1] + pad.after[i + 1] >= pool.window[i];
    if (pads_alone_fill_a_window && rewriter.symbols().IsAtLeast(image->dim(i + 1), 1) != true) return nullptr;
  }
  return Builder(rewriter, op).PooledWithPadding(*op, image, pad);
}

}  // namespace

void FoldPadding(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region == nullptr || (op->as<Conv>() == nullptr && op->as<MaxPool>() == nullptr)) continue;
    const Pad* pad = op->inputs[0]->from<Pad>();
    if (pad == nullptr || !CanWaitFor(*op->inputs[0]->producer, *op) ||
        pad->before[0] + pad->after[0] + pad->before[3] + pad->after[3] != 0)
      continue;
    Value* image = op->inputs[0]->producer->inputs[0];
    Builder b(rewriter, op);
    Value* folded = op->as<Conv>() != nullptr ? PaddedConv(b, *op, op->as<Conv>()->op, image, *pad)
                                              : PaddedPool(rewriter, op, *op->as<MaxPool>(), image, *pad);
    if (folded != nullptr && SameDims(*folded, *op->output())) rewriter.Forward(op, folded);
  }
}

}  // namespace runnel::ir
