// Writes in core ops what TensorFlow has ops or idioms of its own for.

#include <algorithm>

#include "compiler/lower/builder.h"
#include "compiler/lower/lowering.h"
#include "compiler/lower/rewrites.h"

namespace runnel::ir {
namespace {

using simd::Binary;

const Dims& ToChannelsLast() {
  static const Dims& order = *new Dims{0, 2, 3, 1};
  return order;
}

Value* WithChannelsFirst(Builder& b, Value* image) { return b.Transposed(image, {0, 3, 1, 2}); }

// A vector of one number for each channel, shaped to broadcast against `image`.
Value* AlongChannels(Builder& b, Value* vector, const Value* image, bool channels_first) {
  Extents dims(channels_first ? image->rank() - 1 : 1, 1);
  dims[0] = vector->dim(0);
  return b.Reshaped(vector, dims);
}

Value* RespellConv(Builder& b, const Op& op) {
  using Kind = ConvOp::Kind;
  ConvOp conv = {op.is("Conv2D")                  ? Kind::kPlain
                 : op.is("DepthwiseConv2dNative") ? Kind::kDepthwise
                                                  : Kind::kTransposed,
                 WindowAttrs(op.attrs, 2),
                 {}};
  if (conv.kind == Kind::kTransposed) return b.Convolved(conv, {op.inputs[2], op.inputs[1], op.inputs[0]});
  if (!std::exchange(conv.window.layout.channels_first, false)) return b.Convolved(conv, op.inputs);
  return WithChannelsFirst(b, b.Convolved(conv, {b.Transposed(op.inputs[0], ToChannelsLast()), op.inputs[1]}));
}

Value* RespellPool(Builder& b, const Op& op) {
  Attrs attrs = op.attrs;
  attrs.Set("data_format", "NHWC");
  for (const char* name : {"strides", "ksize", "explicit_paddings"}) {
    if (!attrs.Has(name)) continue;
    const std::vector<int64_t>& list = op.attrs.Ints(name);
    const auto each = std::ssize(list) / 4;
    std::vector<int64_t> moved;
    for (const int64_t axis : ToChannelsLast())
      moved.insert(moved.end(), list.begin() + axis * each, list.begin() + (axis + 1) * each);
    attrs.Set(name, moved);
  }
  return WithChannelsFirst(b, b.Named(op.type(), {b.Transposed(op.inputs[0], ToChannelsLast())}, attrs));
}

Value* RespellBatchNorm(Rewriter& rewriter, Builder& b, const Op& op) {
  Value* x = op.inputs[0];
  const bool channels_first = op.attrs.StringOr("data_format", "NHWC")[1] == 'C';
  if (std::any_of(op.outputs.begin() + 1, op.outputs.end(), [](const Value* output) { return !output->uses.empty(); }))
    return nullptr;
  if (op.attrs.BoolOr("is_training", false)) {
    // Keras 2 normalises rows as the channels of one image.
    const std::optional<float> scale = UniformFloat(op.inputs[1]);
    const std::optional<float> offset = UniformFloat(op.inputs[2]);
    if (!channels_first || x->dim(0) != 1 || !scale || !offset) return nullptr;
    return b.Normalized({.axes = x->rank() - 2, .epsilon = op.attrs.Float("epsilon")}, x,
                        rewriter.Constant(Tensor(*scale)), rewriter.Constant(Tensor(*offset)));
  }
  if (!std::all_of(op.inputs.begin() + 1, op.inputs.end(), [](const Value* input) { return input->is_constant(); }))
    return nullptr;
  // (x - mean) * scale + offset
  const bool fused = !op.is("BatchNormWithGlobalNormalization");
  MapProgram program =
      MapProgram::Of(Binary::kAdd, Term::Number(op.attrs.Float(fused ? "epsilon" : "variance_epsilon")));
  program.Add({.unary = simd::Unary::kRsqrt, .a = program.last()});
  if (op.attrs.BoolOr("scale_after_normalization", true))
    program.Add({.binary = Binary::kMul, .a = program.last(), .b = Term::Operand(1)});
  Value* scale = b.Mapped(program, {op.inputs[fused ? 4 : 2], op.inputs[fused ? 1 : 4]});
  for (const auto& [function, vector] : {std::pair(Binary::kSub, op.inputs[fused ? 3 : 1]),
                                         {Binary::kMul, scale},
                                         {Binary::kAdd, op.inputs[fused ? 2 : 3]}}) {
    x = b.Mapped(function, x, AlongChannels(b, vector, x, channels_first));
  }
  return x;
}

// SpaceToBatchND, a convolution, BatchToSpaceND. A one-dimensional convolution has reshapes on both sides. A
// convolution skips the taps that meet its own padding, so its filter must be finite: zero times infinity is NaN.
Value* RespellDilation(Builder& b, const Op& gather) {
  const bool is_line = gather.inputs[0]->from<Reshape>() != nullptr;
  const Value* result = is_line ? gather.inputs[0]->producer->inputs[0] : gather.inputs[0];
  const Conv* conv = result->from<Conv>();
  if (conv == nullptr || FusableUser(result) == nullptr || FusableUser(gather.inputs[0]) == nullptr) return nullptr;
  const Value* image = result->producer->inputs[0];
  Value* filter = result->producer->inputs[1];
  if (is_line && image->from<Reshape>() == nullptr) return nullptr;
  const Op* spread = (is_line ? image->producer->inputs[0] : image)->producer;
  ConvOp dilated = conv->op;
  WindowAttrs& window = dilated.window;
  if (spread == nullptr || !spread->is("SpaceToBatchND") || spread->as<Spelling>() == nullptr ||
      !CanWaitFor(*spread, gather) || dilated.kind == ConvOp::Kind::kTransposed || window.padding != Padding::kValid ||
      window.strides != Dims{1, 1} || window.dilations != Dims{1, 1} || !IsFiniteConstant(filter))
    return nullptr;
  const Dims rates = IntsOf(*spread->inputs[1]->constant);
  Value* input = spread->inputs[0];
  if (rates != IntsOf(*gather.inputs[1]->constant) || rates.size() != (is_line ? 1 : 2) ||
      input->rank() != std::ssize(rates) + 2)
    return nullptr;

  // The axis of the convolution along which a line lies.
  const int along = is_line && image->dim(1) == 1 ? 1 : 0;
  const auto as_image = [&](Extents dims) {
    if (is_line) dims.insert(dims.begin() + 2 - along, 1);
    return dims;
  };
  if (as_image(spread->output()->dims()) != image->dims() || as_image(gather.inputs[0]->dims()) != result->dims())
    return nullptr;
  const Partial pads = *ElementsOf(spread->inputs[2]->type, *spread->inputs[2]);
  const Partial crops = *ElementsOf(gather.inputs[2]->type, *gather.inputs[2]);
  window.padding = Padding::kExplicit;
  for (size_t i = 0; i < pads.size(); ++i) {
    const Size pad = *pads[i] - *crops[i];
    if (!pad.is_constant() || pad.constant() < 0) return nullptr;
    (i % 2 == 0 ? window.pads_before : window.pads_after)[along + i / 2] = pad.constant();
    window.dilations[along + i / 2] = rates[i / 2];
  }
  Value* convolved = b.Convolved(dilated, {b.Reshaped(input, as_image(input->dims())), filter});
  if (convolved->shape.unknown_rank() || convolved->dims() != as_image(gather.output()->dims())) return nullptr;
  if (convolved->producer != nullptr) convolved->producer->name = result->producer->name;
  return b.Reshaped(convolved, gather.output()->dims());
}

// Null if the op is to stay.
Value* Respelled(Rewriter& rewriter, Op* op) {
  Builder b(rewriter, op);
  Value* x = op->inputs[0];
  if (std::ranges::count(XlaRules(), op->type(), &LoweringRule::op) > 0) return RespellXla(b, *op);
  if (op->is("BiasAdd")) return b.Mapped(Binary::kAdd, x, AlongChannels(b, op->inputs[1], x, true));
  if (op->is("MaxPool") || op->is("AvgPool")) return RespellPool(b, *op);
  if (op->is("Conv2D") || op->is("DepthwiseConv2dNative") || op->is("Conv2DBackpropInput")) return RespellConv(b, *op);
  if (op->is("SpaceToBatchND")) return nullptr;
  if (op->is("BatchToSpaceND")) return RespellDilation(b, *op);
  // Recurrent layers run their cell once more only to learn the shape of its output.
  if (op->is("ZerosLike") || op->is("OnesLike")) {
    Value* number = rewriter.Constant(CastTo(Tensor(op->is("OnesLike") ? 1 : 0), x->type));
    return b.Named("Fill", {b.Sizes(x->dims()), number}, {}, {x->type})[0];
  }
  return RespellBatchNorm(rewriter, b, *op);
}

}  // namespace

void Respell(Rewriter& rewriter) {
  std::vector<Op*> left;
  for (Op* op : rewriter.program().Ops()) {
    if (op->region == nullptr) continue;
    if (op->is("Assert") && op->inputs[0]->rank() == 0 && KnownTruth(op->inputs[0]) == true)
      rewriter.program().Erase(op);
    if (op->as<Spelling>() == nullptr) continue;
    Value* value = Respelled(rewriter, op);
    value != nullptr ? rewriter.Forward(op, value) : left.push_back(op);
  }
  for (Op* op : left) op->core = nullptr;
}

}  // namespace runnel::ir
