// Where all the users of a convolution skip the same pixels, as strided 1x1 convolutions do, the convolution takes over
// their stride and never computes those pixels. Going backwards, a stride moves up through a whole residual block.
//
//   Conv1x1(Conv3x3(x) + r, stride 2) -> Conv1x1(Conv3x3(x, stride 2) + r[:, ::2, ::2])

#include <algorithm>

#include "compiler/passes/convolution.h"
#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

// The steps at which every one of the users reads `image`.
std::optional<Dims> SampledAt(const Value& image) {
  std::optional<Dims> common;
  for (const auto& [user, input] : image.uses) {
    const std::optional<Convolution> conv = Convolution::Of(user);
    if (input != 0 || !conv || !conv->SamplesPixels() ||
        common.value_or(conv->conv.window.strides) != conv->conv.window.strides)
      return std::nullopt;
    common = conv->conv.window.strides;
  }
  return common;
}

// The same window with padding that does not depend on its stride.
std::optional<WindowAttrs> WithFixedPadding(const Convolution& conv) {
  WindowAttrs window = conv.conv.window;
  if (window.padding != Padding::kSame) return window;
  for (const int i : {0, 1}) {
    const Size input = conv.image()->dim(i + 1);
    if (window.strides[i] != 1 && !input.is_constant()) return std::nullopt;
    const WindowAxis axis =
        conv.conv.window.Axis(i, input.is_constant() ? input.constant() : 1, conv.filter()->shape[i]);
    window.pads_before[i] = axis.pad_before;
    window.pads_after[i] = axis.pad_after;
  }
  window.padding = Padding::kExplicit;
  return window;
}

void Advance(Rewriter& rewriter, const Convolution& conv, const Dims& steps) {
  const std::optional<WindowAttrs> window = WithFixedPadding(conv);
  if (!window) return;
  const Value* full = conv.op->output();
  Slice::Box sampled = {Extents(4), full->dims(), {1, steps[0], steps[1], 1}};
  ConvOp strided = {conv.conv.kind, *window, conv.conv.epilogue};
  for (const int i : {0, 1}) {
    // A step that is longer than any image would only overflow.
    constexpr int64_t kLongestStep = 1 << 20;
    if (std::max(steps[i], window->strides[i]) > kLongestStep) return;
    strided.window.strides[i] *= steps[i];
    sampled.count[i + 1] = (sampled.count[i + 1] - 1).FloorDiv(steps[i]) + 1;
  }
  Builder b(rewriter, conv.op);
  std::vector<Value*> inputs = conv.op->inputs;
  if (conv.has_residual()) {
    Value*& residual = inputs[strided.epilogue.first_input + strided.epilogue.residual - 1];
    residual = b.Sliced(b.Reshaped(residual, full->dims()), sampled);
  }
  Value* result = b.Convolved(strided, inputs);
  if (result->shape.unknown_rank() || result->dims() != sampled.count) return;
  Rewriter::Credit(result->producer, {conv.op});
  for (const Use use : std::vector(full->uses)) {
    ConvOp dense = use.op->as<Conv>()->op;
    dense.window.strides = {1, 1};
    inputs = use.op->inputs;
    inputs[0] = result;
    Value* user = Builder(rewriter, use.op).Convolved(dense, inputs);
    Rewriter::Credit(user->producer, {use.op});
    rewriter.Forward(use.op, user);
  }
}

}  // namespace

void AdvanceStrides(Rewriter& rewriter) {
  const std::vector<Op*> ops = rewriter.program().Ops();
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    const std::optional<Convolution> conv = Convolution::Of(*op);
    const std::optional<Dims> steps = conv && !(*op)->keep ? SampledAt(*(*op)->output()) : std::nullopt;
    if (steps && *steps != Dims{1, 1}) Advance(rewriter, *conv, *steps);
  }
}

}  // namespace runnel::ir
