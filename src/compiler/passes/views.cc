#include "compiler/passes/views.h"

#include <algorithm>

#include "ops/array/slice_spec.h"
#include "ops/math/broadcast.h"

namespace runnel::ir {
namespace {

View DenseView(const Value* value) { return {value->shape.dim_sizes(), StridesOf(FixedShape(value))}; }

// Output `index` of an op that cuts `whole` along an axis into all its outputs.
View PieceView(const Value* whole, int64_t axis, const Op& op, int index) {
  View view = DenseView(whole);
  axis = NormalizeAxis(axis, whole->shape.rank());
  const auto size_of = [&](int i) { return op.is("Unpack") ? 1 : op.outputs[i]->shape[axis]; };
  for (int i = 0; i < index; ++i) view.offset += size_of(i) * view.strides[axis];
  view.sizes[axis] = size_of(index);
  return view;
}

std::optional<View> SliceView(const Value* whole, const SliceSpec& slice) {
  View view = DenseView(whole);
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    if (slice.step[axis] < 0) return std::nullopt;
    view.offset += slice.begin[axis] * view.strides[axis];
    view.strides[axis] *= slice.count[axis] > 1 ? slice.step[axis] : 1;
    view.sizes[axis] = slice.count[axis];
  }
  return view;
}

std::optional<View> ViewOfOutput(const Op& op, const Value* data, const Value* output) {
  if (op.has(kView)) return output->index == 0 ? std::optional(DenseView(data)) : std::nullopt;
  if (op.is("Unpack")) return PieceView(data, op.attrs.Int("axis"), op, output->index);
  if (!op.is("Split") && !op.is("SplitV") && !op.is("Slice") && !op.is("StridedSlice") && !op.is("Transpose")) {
    return std::nullopt;
  }
  std::vector<Dims> operands;
  for (const Value* input : op.inputs) {
    if (input == data) continue;
    const std::optional<Dims> ints = ConstantInts(input);
    if (!ints) return std::nullopt;
    operands.push_back(*ints);
  }
  if (op.is("Slice")) return SliceView(data, ResolveSlice(data->shape, operands[0], operands[1]));
  if (op.is("StridedSlice")) {
    return SliceView(data, ResolveStridedSlice(data->shape, operands[0], operands[1], operands[2], op.attrs));
  }
  if (!op.is("Transpose")) return PieceView(data, operands.back()[0], op, output->index);
  const View dense = DenseView(data);
  View view{output->shape.dim_sizes()};
  for (const int64_t axis : operands[0]) view.strides.push_back(dense.strides[NormalizeAxis(axis, data->shape.rank())]);
  return view;
}

// The same elements with as few axes as can be.
View Merged(const View& view) {
  View merged{.offset = view.offset};
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    if (view.sizes[axis] == 1) continue;
    if (!merged.sizes.empty() && merged.strides.back() == view.sizes[axis] * view.strides[axis]) {
      merged.sizes.back() *= view.sizes[axis];
      merged.strides.back() = view.strides[axis];
    } else {
      merged.sizes.push_back(view.sizes[axis]);
      merged.strides.push_back(view.strides[axis]);
    }
  }
  return merged;
}

}  // namespace

View BroadcastView(const TensorShape& shape, const TensorShape& result) {
  return {result.dim_sizes(), BroadcastStrides(shape, result)};
}

bool SpansRow(const Shape& columns, const Shape& shape, int64_t length) {
  int axes = 0;
  while (axes < columns.rank() && columns.Sub(columns.rank() - axes).num_elements() < length) ++axes;
  return columns.num_elements() == length && shape.rank() >= axes &&
         shape.Sub(shape.rank() - axes) == columns.Sub(columns.rank() - axes);
}

std::optional<Viewed> SourceOf(const Value* output) {
  const Op* op = output->producer;
  if (op == nullptr || !op->is_pure() || op->inputs.empty() || !IsFixedFloats(output)) return std::nullopt;
  Value* data = op->inputs[op->is("Split") ? 1 : 0];
  if (!IsSteadyFloats(data)) return std::nullopt;
  const std::optional<View> view = ViewOfOutput(*op, data, output);
  return view ? std::optional(Viewed{data, *view}) : std::nullopt;
}

std::optional<View> Compose(const View& outer, const View& inner) {
  const View merged = Merged(inner);
  const Dims dense = StridesOf(TensorShape(merged.sizes));
  View result{outer.sizes, Dims(outer.sizes.size()), merged.offset};
  // The furthest index that `outer` reaches along each merged axis, which must not spill into the next.
  Dims reach(dense.size());
  for (size_t j = 0; j < dense.size(); ++j) {
    reach[j] = outer.offset / dense[j] % merged.sizes[j];
    result.offset += reach[j] * merged.strides[j];
  }
  for (size_t axis = 0; axis < outer.sizes.size(); ++axis) {
    const int64_t stride = outer.sizes[axis] > 1 ? outer.strides[axis] : 0;
    if (stride == 0) continue;
    const size_t j = std::ranges::find_if(dense, [&](int64_t step) { return step <= stride; }) - dense.begin();
    reach[j] += (outer.sizes[axis] - 1) * (stride / dense[j]);
    if (stride % dense[j] != 0 || reach[j] >= merged.sizes[j]) return std::nullopt;
    result.strides[axis] = stride / dense[j] * merged.strides[j];
  }
  return result;
}

}  // namespace runnel::ir
