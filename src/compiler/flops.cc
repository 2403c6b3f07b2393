#include "compiler/flops.h"

#include <algorithm>

#include "ops/contraction/fused.h"

namespace runnel::ir {

double FlopsOf(const Op& op) {
  if (op.fused_flops > 0) return op.fused_flops;
  const auto is_static = [](const Value* value) { return value->shape.num_elements() > 0; };
  if (op.inputs.size() < 2 || op.outputs.empty() || !std::ranges::all_of(op.inputs, is_static) ||
      !is_static(op.output()))
    return 0;
  const auto names = [&](std::string_view part) { return op.type().find(part) != std::string_view::npos; };
  const auto size = [](const Shape& shape) { return static_cast<double>(shape.num_elements()); };
  const Shape& output = op.output()->shape;

  if (op.is("MatMul") || op.is(kFusedMatMul) || op.type().starts_with("BatchMatMul")) {
    const Shape& a = op.inputs[0]->shape;
    const bool transposed = op.attrs.BoolOr("transpose_a", false) || op.attrs.BoolOr("adj_x", false);
    return a.rank() < 2 ? 0 : 2 * size(output) * static_cast<double>(a[transposed ? -2 : -1]);
  }
  if (!names("Conv2") && !names("Conv3D")) return 0;
  const Shape& filter = names("BackpropFilter") ? output : op.inputs[1]->shape;
  const Shape& windows = names("Backprop") && op.inputs.size() > 2 ? op.inputs[2]->shape : output;
  if (filter.rank() < 4) return 0;
  const int64_t channels = names("Depthwise") ? filter[-2] * filter[-1] : filter[-1];
  return 2 * size(windows) * size(filter) / static_cast<double>(channels);
}

}  // namespace runnel::ir
