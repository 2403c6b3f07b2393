#include "compiler/lower/builder.h"

#include <algorithm>
#include <map>

#include "compiler/lower/signatures.h"
#include "ops/array/axes.h"

namespace runnel::ir {
namespace {

Extents Interleaved(const Pad& pad) {
  Extents pairs;
  for (size_t axis = 0; axis < pad.before.size(); ++axis)
    pairs.insert(pairs.end(), {pad.before[axis], pad.after[axis]});
  return pairs;
}

}  // namespace

std::vector<Value*> Builder::Named(std::string_view op, Span<Value* const> inputs, const Attrs& attrs,
                                   std::vector<DataType> types) {
  const OpRecord* record = FindOpRecord(op);
  if (record == nullptr) Fail(StatusCode::kInternal, "a pass needs the op {}, which has no record", op);
  return rewriter_.Add(at_, *record, inputs, WithDefaults(op, attrs), std::move(types));
}

Value* Builder::Named(std::string_view op, Span<Value* const> inputs, const Attrs& attrs) {
  return Named(op, inputs, attrs, {inputs[0]->type})[0];
}

Value* Builder::Sizes(const Extents& elements, DataType type) { return Sizes(elements, type, {std::ssize(elements)}); }

Value* Builder::Sizes(const Extents& elements, DataType type, const TensorShape& shape) {
  if (std::ranges::all_of(elements, &Size::is_constant)) {
    Dims ints;
    for (const Size& element : elements) ints.push_back(element.constant());
    return rewriter_.Constant(IntVector(ints, type).Reshaped(shape));
  }
  SizesOp op{.shape = shape};
  std::vector<Value*> roots;
  std::map<int, Size> own_symbols;
  const auto renumber = [&](int symbol) {
    const auto [entry, fresh] = own_symbols.try_emplace(symbol, Size::Symbol(static_cast<int>(op.places.size())));
    if (!fresh) return entry->second;
    const auto [root, axis] = rewriter_.symbols().root(symbol);
    if (root->producer == nullptr && root->argument_of == nullptr && !root->is_constant())
      Fail(StatusCode::kInternal, "a pass at '{}' needs a size whose op is gone", at_->name);
    if (std::ranges::count(roots, root) == 0) roots.push_back(root);
    op.places.push_back({static_cast<int>(std::ranges::find(roots, root) - roots.begin()), axis});
    return entry->second;
  };
  for (const Size& element : elements) op.elements.push_back(element.Substitute(renumber));
  return rewriter_.Add(at_, kSizesRecord, roots, CoreAttrs(std::move(op)), {type})[0];
}

Value* Builder::Reshaped(Value* x, const Extents& dims) {
  if (x->dims() == dims) return x;
  if (x->is_constant() && std::ranges::all_of(dims, &Size::is_constant)) {
    Value* reshaped = rewriter_.Constant(x->constant->Reshaped(TensorShape::From(ShapeOf(AsPartial(dims)))));
    reshaped->holder = x->holder;
    return reshaped;
  }
  if (x->from<Reshape>() != nullptr && x->producer->has(kView)) x = x->producer->inputs[0];
  return x->dims() == dims ? x : Named("Reshape", {x, Sizes(dims)}, {{"T", x->type}});
}

Value* Builder::Transposed(Value* x, const Dims& order) {
  Dims whole = order;
  if (const auto* inner = x->from<Transpose>(); inner != nullptr && !x->producer->inputs[0]->aliases_variable) {
    whole = Permute(inner->order, order);
    x = x->producer->inputs[0];
  }
  Dims moved;
  for (const int64_t axis : whole) {
    if (x->dim(static_cast<int>(axis)) != 1) moved.push_back(axis);
  }
  if (std::ranges::is_sorted(moved) && !x->aliases_variable) return Reshaped(x, Permuted(x->dims(), whole));
  return Named("Transpose", {x, rewriter_.Constant(IntVector(whole, DT_INT32))}, {{"T", x->type}});
}

Value* Builder::Concatenated(Span<Value* const> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  std::vector<Value*> inputs(parts.begin(), parts.end());
  inputs.push_back(rewriter_.Constant(Tensor(axis)));
  return Named("ConcatV2", inputs, {{"N", parts.size()}});
}

Value* Builder::Sliced(Value* x, const Slice::Box& box) {
  Extents end;
  for (size_t axis = 0; axis < box.begin.size(); ++axis)
    end.push_back(box.begin[axis] + box.count[axis] * box.step[axis]);
  // An axis that is taken to its end needs no bound, and so no question about its size.
  int64_t open_ends = 0;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (box.count[axis] == (x->dim(axis) - box.begin[axis] - 1).FloorDiv(box.step[axis]) + 1)
      open_ends |= int64_t{1} << axis;
  }
  return Named("StridedSlice", {x, Sizes(box.begin), Sizes(end), Sizes({box.step.begin(), box.step.end()})},
               {{"end_mask", open_ends}});
}

std::vector<Value*> Builder::Split(Value* x, int axis, const Dims& counts) {
  return Named("SplitV", {x, Sizes({counts.begin(), counts.end()}), rewriter_.Constant(Tensor(axis))},
               {{"num_split", counts.size()}}, std::vector(counts.size(), x->type));
}

Value* Builder::Tiled(Value* x, const Extents& multiples) { return Named("Tile", {x, Sizes(multiples)}); }

Value* Builder::Padded(Value* x, const Pad& pad) {
  return Named("Pad", {x, Sizes(Interleaved(pad), DT_INT64, {x->rank(), 2})});
}

Value* Builder::ItemOf(Value* items, Value* index) {
  return rewriter_.Add(at_, kItemRecord, {items, index}, {}, {items->type})[0];
}

Value* Builder::ListOf(Value* items, const Outline& element_shape) {
  Extents sizes;
  for (const std::optional<Size>& size : element_shape.value_or(Partial())) sizes.push_back(size.value_or(-1));
  Value* shape = element_shape ? Sizes(sizes) : rewriter_.Constant(Tensor(-1));
  return Named("TensorListFromTensor", {items, shape}, {{"element_dtype", items->type}}, {DT_VARIANT})[0];
}

Value* Builder::Mapped(MapProgram program, Span<Value* const> operands) {
  return rewriter_.Add(at_, kMapRecord, operands, CoreAttrs(MapOp{std::move(program)}), {DT_FLOAT})[0];
}

Value* Builder::Product(Value* a, Value* b, bool transpose_a, bool transpose_b) {
  return a->rank() == 2 && b->rank() == 2
             ? Named("MatMul", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}})
             : Named("BatchMatMulV2", {a, b}, {{"adj_x", transpose_a}, {"adj_y", transpose_b}});
}

Value* Builder::Convolved(ConvOp conv, Span<Value* const> inputs) {
  const OpRecord& record = ConvRecord(conv.kind);
  return rewriter_.Add(at_, record, inputs, CoreAttrs(std::move(conv)), {DT_FLOAT})[0];
}

Value* Builder::Normalized(const NormOp& norm, Value* x, Value* scale, Value* offset) {
  return rewriter_.Add(at_, kNormRecord, {x, scale, offset}, CoreAttrs(norm), {DT_FLOAT})[0];
}

Value* Builder::PooledWithPadding(const Op& pool, Value* x, const Pad& pad) {
  Attrs attrs = pool.attrs;
  attrs.Set("padding", "EXPLICIT");
  attrs.Set("explicit_paddings", Dims{0, 0, pad.before[1], pad.after[1], pad.before[2], pad.after[2], 0, 0});
  return Named("MaxPool", {x}, attrs);
}

}  // namespace runnel::ir
