// Lets a convolution read what a concatenation or a squeeze-and-excite gate would first have written out.

#include <algorithm>

#include "compiler/passes/convolution.h"
#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

// `inputs` are the image and what the kind adds.
void Replace(Rewriter& rewriter, const Convolution& conv, ConvOp::Kind kind, std::vector<Value*> inputs) {
  inputs.insert(inputs.begin() + 1, conv.filter());
  const ConvOp joined = {kind, conv.conv.window, conv.MoveEpilogue(inputs)};
  Op* fused = rewriter.AddFused(conv.op, ConvRecord(kind), inputs, CoreAttrs(joined), {conv.op->output()->dims()});
  Rewriter::Credit(fused, {conv.image()->producer, conv.op});
  rewriter.Forward(conv.op, fused->output());
}

void FuseGate(Rewriter& rewriter, const Convolution& conv, const Op& product) {
  // Threads share a gated convolution by pixels, and a plain one with few of those by its weights.
  const Size pixels = conv.image()->dim(1) * conv.image()->dim(2);
  if (!conv.IsPointwise() || (pixels.is_constant() && pixels.constant() < conv.filter()->shape[3])) return;
  for (Value* image : product.inputs) {
    Value* gates = OtherInput(&product, image);
    if (SameDims(*image, *conv.image()) && gates->dims() == Extents{image->dim(0), 1, 1, image->dim(3)})
      return Replace(rewriter, conv, ConvOp::Kind::kGated, {image, gates});
  }
}

// A convolution with a window copies its input anyway, to pad or to transform it.
void FuseConcat(Rewriter& rewriter, const Convolution& conv, const Op& op, const Concat& concat) {
  const std::vector<Value*> parts(op.inputs.begin(), op.inputs.begin() + concat.parts);
  if (!conv.is_depthwise() && conv.Reach(0) * conv.Reach(1) > 1 && concat.axis == 3 &&
      std::ranges::all_of(parts, IsFloats))
    Replace(rewriter, conv, ConvOp::Kind::kJoined, parts);
}

}  // namespace

void FuseConvInputs(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    const std::optional<Convolution> conv = Convolution::Of(op);
    const Op* before = conv ? FusableProducer(conv->image()) : nullptr;
    if (BinaryOf(before) == simd::Binary::kMul) {
      FuseGate(rewriter, *conv, *before);
    } else if (before != nullptr && before->as<Concat>() != nullptr) {
      FuseConcat(rewriter, *conv, *before, *before->as<Concat>());
    }
  }
}

}  // namespace runnel::ir
