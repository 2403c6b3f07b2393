// A chain of elementwise ops as one step.

#include <algorithm>

#include "ops/fused/block_program.h"
#include "ops/math/broadcast.h"
#include "ops/op.h"

namespace runnel {
namespace {

void ElementwiseShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, c.attrs().Opaque<ElementwisePlan>(kPlanAttr).shape);
}

Kernel PrepareElementwise(KernelContext& k) {
  const auto& plan = k.attrs().Opaque<ElementwisePlan>(kPlanAttr);
  const auto& views = k.attrs().Opaque<std::vector<View>>(kViewsAttr);
  CheckViews(k, views);
  std::vector<BroadcastLoop::Operand> operands;
  for (const View& view : views) operands.push_back({DT_FLOAT, view.strides});
  BroadcastLoop loop(plan.shape, operands);
  BlockProgram program(plan, static_cast<int>(views.size()), [&](int i) { return loop.repeats(i); });
  return [views, loop = std::move(loop), program = std::move(program), cycles = BlockProgram::Cycles(plan),
          output_count = k.num_outputs()](KernelContext& k) {
    const void* data[ElementwisePlan::kMaxViews];
    float* outputs[ElementwisePlan::kMaxSteps];
    for (int i = 0; i < std::ssize(views); ++i) data[i] = ViewData(k, i, views[i]);
    for (int i = 0; i < output_count; ++i) outputs[i] = k.output(i).base<float>();
    loop.Run(data, k.pool(), cycles,
             [&](const void* const* blocks, int64_t at, int64_t count) { program.Run(blocks, outputs, at, count); });
  };
}

constexpr OpRecord kOps[] = {
    {.name = kElementwise, .shape = ElementwiseShape, .prepare = PrepareElementwise, .flags = kInPlace},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
