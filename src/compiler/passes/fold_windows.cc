// Lets convolutions and pooling do the padding and the dilation that graphs spell out around them.
//
// A convolution skips the taps that meet its own padding, so its filter must be finite: zero times infinity is NaN.

#include <algorithm>

#include "compiler/cleanup.h"
#include "compiler/pass.h"
#include "ops/contraction/window.h"

namespace runnel::ir {
namespace {

bool IsConvolution(const Op& op) { return op.is("Conv2D") || op.is("DepthwiseConv2dNative"); }

bool IsPlainWindow(const Op& op) {
  return !op.outputs.empty() && op.output()->type == DT_FLOAT && op.output()->shape.rank() == 4 &&
         op.attrs.StringOr("data_format", "") == "NHWC" && op.attrs.StringOr("padding", "") == "VALID";
}

void SetPadding(Op* op, Value* input, const Dims& pads) {
  op->attrs.Set("padding", "EXPLICIT");
  op->attrs.Set("explicit_paddings", pads);
  Program::SetInput(op, 0, input);
}

void FoldPad(Op* op) {
  const Op* pad = op->inputs[0]->producer;
  if (pad == nullptr || !(pad->is("Pad") || (pad->is("PadV2") && UniformFloat(pad->inputs[2]) == 0.0F)) ||
      !CanWaitFor(*pad, *op) || pad->output()->shape.rank() != 4)
    return;
  const std::optional<Dims> pads = ConstantInts(pad->inputs[1]);
  if (!pads || std::ranges::min(*pads) < 0 || (*pads)[0] != 0 || (*pads)[1] != 0 || (*pads)[6] != 0 || (*pads)[7] != 0)
    return;
  Value* input = pad->inputs[0];
  if (op->is("MaxPool")) {
    // A zero never wins against what Relu gives, so long as each window holds some of that.
    const std::vector<int64_t>& window = op->attrs.Ints("ksize");
    const bool reaches = std::max((*pads)[2], (*pads)[3]) < window[1] && std::max((*pads)[4], (*pads)[5]) < window[2];
    if (!reaches || window[0] != 1 || window[3] != 1 || input->shape.num_elements() <= 0 ||
        (input->made_by("Relu") == nullptr && input->made_by("Relu6") == nullptr))
      return;
  } else if (!IsFiniteConstant(op->inputs[1])) {
    return;
  }
  SetPadding(op, input, *pads);
}

// SpaceToBatchND, a convolution, BatchToSpaceND. A one-dimensional convolution has reshapes on both sides.
void FoldDilation(Rewriter& rewriter, Op* conv) {
  const WindowAttrs window(conv->attrs, 2);
  const Op* before = conv->inputs[0]->producer;
  Op* after = FusableUser(conv->output());
  const bool reshaped = before != nullptr && before->has(kView) && after != nullptr && after->has(kView);
  const Op* spread = (reshaped ? before->inputs[0] : conv->inputs[0])->made_by("SpaceToBatchND");
  Op* gather = reshaped ? FusableUser(after->output()) : after;
  if (spread == nullptr || gather == nullptr || !CanWaitFor(*spread, *gather) || !gather->is("BatchToSpaceND") ||
      window.strides != Dims{1, 1} || window.dilations != Dims{1, 1} || !IsFiniteConstant(conv->inputs[1]))
    return;
  std::optional<Dims> rates = ConstantInts(spread->inputs[1]);
  std::optional<Dims> pads = ConstantInts(spread->inputs[2]);
  const std::optional<Dims> crops = ConstantInts(gather->inputs[2]);
  Value* input = spread->inputs[0];
  if (!rates || !pads || !crops || rates != ConstantInts(gather->inputs[1]) || rates->size() != (reshaped ? 1 : 2) ||
      input->shape.rank() != std::ssize(*rates) + 2 || input->shape.num_elements() <= 0 ||
      gather->output()->shape.num_elements() <= 0) {
    return;
  }
  for (size_t i = 0; i < pads->size(); ++i) (*pads)[i] -= (*crops)[i];
  if (std::ranges::min(*pads) < 0) return;

  if (reshaped) {
    const Shape& line = spread->output()->shape;
    const Shape& result = conv->output()->shape;
    const bool wide = conv->inputs[0]->shape == Shape({line[0], 1, line[1], line[2]});
    if (!wide && conv->inputs[0]->shape != Shape({line[0], line[1], 1, line[2]})) return;
    if (after->output()->shape != Shape({result[0], result[wide ? 2 : 1], result[3]})) return;
    const Shape& shape = input->shape;
    input = rewriter.Reshaped(gather, input, {shape[0], wide ? 1 : shape[1], wide ? shape[1] : 1, shape[2]});
    rates = wide ? Dims{1, (*rates)[0]} : Dims{(*rates)[0], 1};
    pads = wide ? Dims{0, 0, (*pads)[0], (*pads)[1]} : Dims{(*pads)[0], (*pads)[1], 0, 0};
  }
  Attrs attrs = conv->attrs;
  attrs.Set("dilations", Dims{1, (*rates)[0], (*rates)[1], 1});
  attrs.Set("padding", "EXPLICIT");
  attrs.Set("explicit_paddings", Dims{0, 0, (*pads)[0], (*pads)[1], (*pads)[2], (*pads)[3], 0, 0});
  Value* dilated = rewriter.Add(gather, conv->type(), {input, conv->inputs[1]}, attrs);
  if (dilated->producer != nullptr) dilated->producer->name = conv->name;
  rewriter.Forward(gather, rewriter.Reshaped(gather, dilated, gather->output()->shape));
}

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region == nullptr || !(IsConvolution(*op) || op->is("MaxPool")) || !IsPlainWindow(*op)) continue;
    if (IsConvolution(*op)) FoldDilation(rewriter, op);
    if (op->region != nullptr) FoldPad(op);
  }
  RemoveUnused(rewriter.program());
}

const Pass kPass("fold_windows", Stage::kSimplify, Run);

}  // namespace
}  // namespace runnel::ir
