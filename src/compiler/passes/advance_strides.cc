// Where all the users of a convolution skip the same pixels, as strided 1x1 convolutions do, the convolution takes over
// their stride and never computes those pixels. Going backwards, a stride moves up through a whole residual block.

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "compiler/convolution.h"
#include "compiler/pass.h"

namespace runnel::ir {
namespace {

using Steps = std::array<int64_t, 2>;

// The steps at which every one of the users reads `image`. They must reach its end.
std::optional<Steps> SampledAt(const Value& image) {
  std::optional<Steps> common;
  for (const auto& [user, input] : image.uses) {
    const std::optional<Convolution> conv = Convolution::Of(user);
    if (input != 0 || !conv || !conv->SamplesPixels()) return std::nullopt;
    const Steps steps = {conv->shape.height().stride, conv->shape.width().stride};
    if (common.value_or(steps) != steps) return std::nullopt;
    for (int i = 0; i < 2; ++i) {
      if (conv->shape.axes[i + 1].output != simd::DivideUp(image.shape[i + 1], steps[i])) return std::nullopt;
    }
    common = steps;
  }
  return common;
}

// Every `steps`-th pixel of what `conv` gives.
Value* AddStrided(Rewriter& rewriter, const Convolution& conv, const Steps& steps) {
  Dims strides = {1, 1, 1, 1};
  Dims paddings(8);
  for (int i = 1; i <= 2; ++i) {
    const simd::ConvAxis& axis = conv.shape.axes[i];
    strides[i] = axis.stride * steps[i - 1];
    const int64_t last = (axis.output - 1) / steps[i - 1] * strides[i] + (axis.size - 1) * axis.dilation - axis.pad;
    paddings[2 * i] = axis.pad;
    paddings[2 * i + 1] = std::max<int64_t>(0, last + 1 - axis.input);
  }
  Attrs attrs = conv.FusedAttrs();
  attrs.Set("strides", strides);
  attrs.Set("padding", "EXPLICIT");
  attrs.Set("explicit_paddings", paddings);
  std::vector<Value*> inputs = {conv.input(), conv.filter()};
  if (conv.residual() != nullptr) {
    inputs.push_back(
        rewriter.Add(conv.op, "StridedSlice",
                     {conv.residual(), rewriter.Ints({0, 0, 0, 0}), rewriter.Ints(conv.residual()->shape.dim_sizes()),
                      rewriter.Ints({1, steps[0], steps[1], 1})}));
  }
  Value* strided = rewriter.Add(conv.op, conv.depthwise ? kFusedDepthwiseConv2D : kFusedConv2D, inputs, attrs);
  if (strided->producer != nullptr) strided->producer->fused_nodes = conv.op->fused_nodes;
  return strided;
}

void Run(Rewriter& rewriter) {
  std::vector<Op*> ops = rewriter.program().Ops();
  std::reverse(ops.begin(), ops.end());
  for (Op* op : ops) {
    const std::optional<Convolution> conv = Convolution::Of(op);
    // An axis with one output has lost its stride.
    if (!conv || op->keep || conv->shape.height().output == 1 || conv->shape.width().output == 1) continue;
    const std::optional<Steps> steps = SampledAt(*op->output());
    if (!steps || *steps == Steps{1, 1}) continue;
    Value* strided = AddStrided(rewriter, *conv, *steps);
    for (const Use& use : op->output()->uses) {
      use.op->attrs.Set("strides", Dims{1, 1, 1, 1});
      use.op->attrs.Set("padding", "VALID");
      use.op->attrs.Set("explicit_paddings", Dims());
    }
    rewriter.Forward(op, strided);
  }
}

const Pass kPass("advance_strides", Stage::kBlocks, Run);

}  // namespace
}  // namespace runnel::ir
