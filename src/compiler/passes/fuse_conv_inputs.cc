// Lets a convolution read what a concatenation or a squeeze-and-excite gate would first have written out.

#include <optional>
#include <vector>

#include "compiler/convolution.h"
#include "compiler/pass.h"
#include "ops/contraction/blocks.h"

namespace runnel::ir {
namespace {

void Replace(Rewriter& rewriter, const Convolution& conv, std::string_view op, std::vector<Value*> inputs) {
  inputs.insert(inputs.begin() + 1, conv.filter());
  if (conv.residual() != nullptr) inputs.push_back(conv.residual());
  rewriter.Replace(conv.op, op, inputs, conv.FusedAttrs(), {conv.input()->producer});
}

// The gates go into the weights, so there should be fewer of those than there are inputs.
void FuseGate(Rewriter& rewriter, const Convolution& conv, const Op& product) {
  if (!conv.IsPointwise() || conv.shape.input_pixels() < conv.shape.out_channels) return;
  for (Value* image : product.inputs) {
    Value* gates = OtherInput(&product, image);
    if (image->shape == conv.input()->shape &&
        gates->shape == Shape({conv.shape.batch, 1, 1, conv.shape.in_channels})) {
      return Replace(rewriter, conv, kGatedConv2D, {image, gates});
    }
  }
}

// A convolution with a window copies its input anyway, to pad or to transform it.
void FuseConcat(Rewriter& rewriter, const Convolution& conv, const Op& concat) {
  const std::optional<Dims> axis = ConstantInts(concat.inputs.back());
  if (conv.depthwise || conv.shape.taps() == 1 || (axis != Dims{3} && axis != Dims{-1})) return;
  const std::vector<Value*> parts(concat.inputs.begin(), concat.inputs.end() - 1);
  for (const Value* part : parts) {
    if (part->shape.rank() != 4 || part->shape.num_elements() <= 0) return;
  }
  Replace(rewriter, conv, kJoinedConv2D, parts);
}

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    const std::optional<Convolution> conv = Convolution::Of(op);
    if (!conv) continue;
    if (const Op* product = FusableProducer(conv->input(), "Mul")) {
      FuseGate(rewriter, *conv, *product);
    } else if (const Op* concat = FusableProducer(conv->input(), "ConcatV2")) {
      FuseConcat(rewriter, *conv, *concat);
    }
  }
}

const Pass kPass("fuse_conv_inputs", Stage::kBlocks, Run);

}  // namespace
}  // namespace runnel::ir
