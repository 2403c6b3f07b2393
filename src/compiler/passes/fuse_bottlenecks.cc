// Joins a depthwise convolution with the 1x1 convolution before it, and with either the one after it or the mean that
// a squeeze-and-excite block takes of it.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/convolution.h"
#include "compiler/pass.h"
#include "ops/contraction/blocks.h"

namespace runnel::ir {
namespace {

std::optional<Convolution> Pointwise(Op* op) {
  std::optional<Convolution> conv = Convolution::Of(op);
  return conv && conv->IsPointwise() ? conv : std::nullopt;
}

// An op that averages all the pixels of each image, whenever `image` is computed.
Op* FindMean(const Value& image) {
  for (const auto& [user, input] : image.uses) {
    if (input != 0 || !user->is("Mean") || user->region != image.producer->region ||
        user->guard != image.producer->guard) {
      continue;
    }
    std::optional<Dims> axes = ConstantInts(user->inputs[1]);
    if (!axes || !user->output()->shape.IsFullyDefined()) continue;
    for (int64_t& axis : *axes) axis += axis < 0 ? 4 : 0;
    std::sort(axes->begin(), axes->end());
    if (*axes == Dims{1, 2}) return user;
  }
  return nullptr;
}

void Fuse(Rewriter& rewriter, const Convolution& depthwise) {
  std::vector<Value*> inputs = {depthwise.input(), depthwise.filter()};
  std::vector<Op*> parts = {depthwise.op};
  Attrs attrs = depthwise.FusedAttrs();
  const auto expand = Pointwise(FusableUser(inputs[0]) != nullptr ? inputs[0]->producer : nullptr);
  if (expand && expand->residual() == nullptr && !AliasesVariable(expand->input())) {
    inputs[0] = expand->input();
    inputs.push_back(expand->filter());
    parts.push_back(expand->op);
    attrs.Set(kExpandAttr, EpilogueAttr(expand->epilogue));
  }
  Value* output = depthwise.op->output();
  if (const auto project = Pointwise(FusableUser(output)); project && project->input() == output) {
    inputs.push_back(project->filter());
    if (project->residual() != nullptr) inputs.push_back(project->residual());
    attrs.Set(kProjectAttr, EpilogueAttr(project->epilogue));
    rewriter.Replace(project->op, kBottleneck, inputs, attrs, parts);
  } else if (Op* mean = FindMean(*output)) {
    // Replace takes over the outputs that the root has, so the means are added to it first.
    Op* root = depthwise.op;
    root->output_types.push_back(DT_FLOAT);
    root->outputs.push_back(nullptr);
    Program::AdoptOutput(root, 1, rewriter.program().NewValue(DT_FLOAT));
    Op* block = rewriter.Replace(root, kBottleneck, inputs, attrs, parts);
    rewriter.Infer(*block);
    rewriter.Replace(mean, "Reshape", {block->outputs[1], rewriter.Ints(mean->output()->shape.dim_sizes())}, {});
  } else if (parts.size() > 1) {
    rewriter.Replace(depthwise.op, kBottleneck, inputs, attrs, parts);
  }
}

void Run(Rewriter& rewriter) {
  // A sequence is a single row, and so has no bands.
  for (Op* op : rewriter.program().Ops()) {
    const std::optional<Convolution> conv = Convolution::Of(op);
    if (conv && conv->shape.IsDepthwise() && conv->depthwise && conv->shape.in_channels == conv->shape.out_channels &&
        conv->residual() == nullptr && conv->shape.height().output > 1) {
      Fuse(rewriter, *conv);
    }
  }
}

const Pass kPass("fuse_bottlenecks", Stage::kBlocks, Run);

}  // namespace
}  // namespace runnel::ir
