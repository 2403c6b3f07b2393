// Joins a depthwise convolution with the 1x1 convolution before it, and with either the one after it or the mean that
// a squeeze-and-excite block takes of it. The wide images between them then never leave a core's cache.

#include <algorithm>
#include <array>

#include "compiler/passes/convolution.h"
#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

std::optional<Convolution> Pointwise(Op* op) {
  std::optional<Convolution> conv = Convolution::Of(op);
  return conv && conv->IsPointwise() ? conv : std::nullopt;
}

// An op that averages all the pixels of each image, whenever `image` is computed.
Op* FindMean(const Value& image) {
  for (const auto& [user, input] : image.uses) {
    const auto* reduce = user->as<Reduce>();
    if (reduce != nullptr && reduce->kind == Reduce::Kind::kMean && reduce->axes == Dims{1, 2} &&
        user->region == image.producer->region && user->guard == image.producer->guard)
      return user;
  }
  return nullptr;
}

bool SuitsBlock(const Convolution& depthwise) {
  // A sequence is a single row, and so has no bands.
  if (!depthwise.is_depthwise() || depthwise.filter()->shape[2] == 1 || depthwise.filter()->shape[3] != 1 ||
      depthwise.has_residual() || depthwise.op->output()->dim(1) == 1)
    return false;
  // An empty image must give an empty one.
  const WindowAttrs& window = depthwise.conv.window;
  return std::ranges::all_of(std::array{0, 1}, [&](int i) {
    return depthwise.image()->dim(i + 1).is_constant() ||
           window.pads_before[i] + window.pads_after[i] < depthwise.Reach(i);
  });
}

void Fuse(Rewriter& rewriter, const Convolution& depthwise) {
  Value* wide = depthwise.op->output();
  std::vector<Value*> inputs = {depthwise.image(), depthwise.filter()};
  std::vector<Op*> parts = {depthwise.op};
  BottleneckOp block = {depthwise.conv.window, {}, {1, depthwise.MoveEpilogue(inputs)}, {}};
  const auto add_stage = [&](const Convolution& conv) -> BottleneckOp::Stage {
    parts.push_back(conv.op);
    inputs.push_back(conv.filter());
    const int filter = static_cast<int>(inputs.size()) - 1;
    return {filter, conv.MoveEpilogue(inputs)};
  };
  const std::optional<Convolution> expand = Pointwise(FusableProducer(depthwise.image()));
  if (expand && !expand->has_residual() && std::ranges::none_of(expand->op->inputs, &Value::aliases_variable)) {
    inputs[0] = expand->image();
    block.expand = add_stage(*expand);
  }
  const std::optional<Convolution> project = Pointwise(FusableUser(wide));
  const bool projects = project && project->image() == wide;
  if (projects) block.project = add_stage(*project);
  Op* mean = projects ? nullptr : FindMean(*wide);
  if (parts.size() == 1 && mean == nullptr) return;

  Op* root = projects ? project->op : depthwise.op;
  std::vector<Extents> results = {root->output()->dims()};
  if (mean != nullptr) results.push_back({wide->dim(0), wide->dim(3)});
  Op* fused = rewriter.AddFused(root, kBottleneckRecord, inputs, CoreAttrs(std::move(block)), results);
  Rewriter::Credit(fused, parts);
  rewriter.Forward(root, fused->output());
  if (mean != nullptr)
    rewriter.Forward(mean, Builder(rewriter, mean).Reshaped(fused->outputs[1], mean->output()->dims()));
}

}  // namespace

void FuseBottlenecks(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (const std::optional<Convolution> conv = Convolution::Of(op); conv && SuitsBlock(*conv)) Fuse(rewriter, *conv);
  }
}

}  // namespace runnel::ir
