// A program of elementwise steps as one op.

#include "ops/core/block_program.h"
#include "ops/core/core_ops.h"
#include "ops/core/view.h"
#include "ops/math/broadcast.h"

namespace runnel {
namespace {

void MapShape(ShapeContext& c) {
  if (CoreOf<MapOp>(c.attrs()).has_views) return FirstViewShape(c);
  Shape shape = c.input(0);
  for (int i = 1; i < c.num_inputs(); ++i) shape = BroadcastShapes(shape, c.input(i));
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, shape);
}

std::vector<View> OperandViews(KernelContext& k, const MapOp& op, const TensorShape& shape) {
  std::vector<View> views;
  if (op.has_views) {
    views = DecodeViews(k.value(k.num_inputs() - 1));
    views.erase(views.begin());
    for (int i = 0; i < std::ssize(views); ++i) CheckView(k, i, views[i]);
  } else {
    for (int i = 0; i < k.num_inputs(); ++i) views.push_back({.strides = BroadcastStrides(k.input(i).shape(), shape)});
  }
  return views;
}

Kernel PrepareMap(KernelContext& k) {
  const auto& op = CoreOf<MapOp>(k.attrs());
  const TensorShape shape = TensorShape::From(k.output_shape(0));
  if (shape.num_elements() == 0) return [](KernelContext& /*k*/) {};
  std::vector<View> views = OperandViews(k, op, shape);
  std::vector<BroadcastLoop::Operand> operands;
  for (int i = 0; i < std::ssize(views); ++i) operands.push_back({k.input_type(i), views[i].strides});
  BroadcastLoop loop(shape, operands);
  BlockProgram program(op.program, static_cast<int>(views.size()), [&](int i) { return loop.repeats(i); });
  return [views = std::move(views), loop = std::move(loop), program = std::move(program),
          cycles = BlockProgram::Cycles(op.program), output_count = k.num_outputs()](KernelContext& k) {
    const void* data[BroadcastLoop::kMaxOperands];
    float* outputs[MapProgram::kMaxSteps];
    for (int i = 0; i < std::ssize(views); ++i) data[i] = ViewData(k, i, views[i]);
    for (int i = 0; i < output_count; ++i) outputs[i] = k.output(i).base<float>();
    loop.Run(data, k.pool(), cycles,
             [&](const void* const* blocks, int64_t at, int64_t count) { program.Run(blocks, outputs, at, count); });
  };
}

}  // namespace

// Output 0 must be the last step, since it may overwrite an input.
constinit const OpRecord kMapRecord = {
    .name = "_Elementwise", .shape = MapShape, .prepare = PrepareMap, .flags = kInPlace};
constinit const OpRecord kGatheringMapRecord = {.name = "_Elementwise", .shape = MapShape, .prepare = PrepareMap};

}  // namespace runnel
