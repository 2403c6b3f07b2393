// XLA's ops: their sizes, and the core ops that the usual products, convolutions, reductions and paddings are.

#include <algorithm>
#include <limits>

#include "compiler/lower/builder.h"
#include "compiler/lower/lowering.h"
#include "compiler/lower/rewrites.h"
#include "ops/array/axes.h"
#include "ops/xla/computation.h"
#include "ops/xla/indexing.h"
#include "ops/xla/products.h"

namespace runnel::ir {
namespace {

using xla::Joined;

Extents DimsAt(const Value& value, const Dims& axes) {
  Extents dims;
  for (const int64_t axis : axes) dims.push_back(value.dim(static_cast<int>(axis)));
  return dims;
}

bool AllAre(const Dims& values, int64_t value) { return std::ranges::count(values, value) == std::ssize(values); }
bool NoneIsNegative(const Dims& values) {
  return std::ranges::none_of(values, [](int64_t value) { return value < 0; });
}
bool AreConstant(const Op& op, int first) {
  return std::all_of(op.inputs.begin() + first, op.inputs.end(), std::mem_fn(&Value::is_constant));
}
Dims IntsAt(const Op& op, int i) { return IntsOf(*op.inputs[i]->constant); }

std::optional<Size> SpacedSize(Lowering& l, const xla::Spacing& spacing, int axis, const Size& size) {
  if (size.is_constant()) return spacing.SizeAlong(axis, size.constant());
  if (spacing.interior[axis] != 0 && l.symbols.IsAtLeast(size, 1) != true) return std::nullopt;
  return size + (size - 1) * spacing.interior[axis] + (spacing.low[axis] + spacing.high[axis]);
}

std::optional<Size> WindowCount(Lowering& l, const xla::Windows& windows, int axis, const Size& size) {
  if (size.is_constant()) return windows.CountAlong(axis, size.constant());
  const std::optional<Size> spaced = SpacedSize(l, windows.spacing, axis, size);
  if (!spaced) return std::nullopt;
  const Size room = *spaced - windows.Reach(axis) + windows.strides[axis];
  return l.symbols.IsAtLeast(room, 0) == true ? std::optional(room.FloorDiv(windows.strides[axis])) : std::nullopt;
}

void LowerAlike(Lowering& l) {
  for (const Value* output : l.op.outputs) l.Give(l.in(output->index).dims(), output->index);
}

void LowerDynamicSlice(Lowering& l) { l.Give(l.elements(2)); }
void LowerRandomBits(Lowering& l) { l.Give(l.elements(2), 1); }

void LowerGather(Lowering& l) {
  const xla::IndexNumbers numbers(l.op.attrs, l.in(0).shape, l.in(1).shape);
  const Partial sizes = l.elements(2).value_or(Partial(l.in(0).rank()));
  Partial dims(numbers.kept.size() + numbers.listing.size());
  for (size_t i = 0; i < numbers.kept.size(); ++i) dims[numbers.window_axes[i]] = sizes[numbers.kept[i]];
  for (size_t i = 0; i < numbers.listing.size(); ++i)
    dims[numbers.list_axes[i]] = l.in(1).dim(static_cast<int>(numbers.listing[i]));
  l.Give(dims);
}

void LowerPad(Lowering& l) {
  const std::optional<Extents> low = l.sizes(2);
  const std::optional<Extents> high = l.sizes(3);
  const std::optional<Dims> interior = l.ints(4);
  if (!low || !high || !interior || !NoneIsNegative(*interior)) return;
  const Dims none(interior->size(), 0);
  Partial dims;
  for (int axis = 0; axis < l.in(0).rank(); ++axis) {
    const std::optional<Size> spread = SpacedSize(l, {none, none, *interior}, axis, l.in(0).dim(axis));
    dims.push_back(spread ? std::optional((*low)[axis] + *spread + (*high)[axis]) : std::nullopt);
  }
  l.Give(dims);
  if (l.gives_floats() && AreConstant(l.op, 2) && AllAre(*interior, 0) &&
      NoneIsNegative(Joined({*l.ints(2), *l.ints(3)})))
    l.Is(Spelling());
}

Value* RespellPad(Builder& b, const Op& op) {
  const Dims low = IntsAt(op, 2);
  const Dims high = IntsAt(op, 3);
  Extents pairs;
  for (size_t axis = 0; axis < low.size(); ++axis) pairs.insert(pairs.end(), {low[axis], high[axis]});
  return b.Named("PadV2", {op.inputs[0], b.Sizes(pairs, DT_INT64, {std::ssize(low), 2}), op.inputs[1]});
}

// TensorFlow's ops for a reduction by one plain op, and the number that changes nothing in it.
struct PlainReduction {
  std::string_view of_axes;
  std::string_view of_two;
  float neutral;
};

std::optional<PlainReduction> AsPlainReduction(const Op& op) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const xla::Formula* reducer = xla::Formula::Of(op.attrs, "reducer");
  if (op.outputs.size() != 1 || op.output()->type != DT_FLOAT || reducer == nullptr) return std::nullopt;
  const std::optional<Combine> how = reducer->AsCombine();
  if (!how || how == Combine::kAssign || reducer->argument_types[0] != DT_FLOAT) return std::nullopt;
  if (how == Combine::kAdd) return PlainReduction{"Sum", "AddV2", 0};
  if (how == Combine::kMul) return PlainReduction{"Prod", "Mul", 1};
  return how == Combine::kMax ? PlainReduction{"Max", "Maximum", -kInfinity}
                              : PlainReduction{"Min", "Minimum", kInfinity};
}

void LowerReduce(Lowering& l) {
  const Dims kept = xla::OtherAxes(l.in(0).rank(), {l.op.attrs.Ints("dimensions_to_reduce")});
  for (const Value* output : l.op.outputs) l.Give(DimsAt(l.in(0), kept), output->index);
  if (AsPlainReduction(l.op)) l.Is(Spelling());
}

Value* RespellReduce(Builder& b, const Op& op) {
  const PlainReduction plain = *AsPlainReduction(op);
  const std::vector<int64_t>& axes = op.attrs.Ints("dimensions_to_reduce");
  Value* reduced = b.Named(plain.of_axes, {op.inputs[0], b.Sizes({axes.begin(), axes.end()})});
  const Value* start = op.inputs[1];
  const bool is_neutral = start->is_constant() && start->constant->item<float>() == plain.neutral;
  return is_neutral ? reduced : b.Named(plain.of_two, {op.inputs[1], reduced});
}

void LowerReduceWindow(Lowering& l) {
  if (!AreConstant(l.op, 2)) return;
  const xla::Windows windows(*l.ints(2), *l.ints(3), *l.ints(6), *l.ints(4), *l.ints(5));
  Partial dims;
  for (int axis = 0; axis < l.in(0).rank(); ++axis) dims.push_back(WindowCount(l, windows, axis, l.in(0).dim(axis)));
  l.Give(dims);
  if (dims.size() == 4 && windows.LeaveAlone(1) && !windows.LeaveAlone(2) && !windows.LeaveAlone(3)) l.Is(Spelling());
}

// Pools an image with its channels last, as convolutions have it and the kernel is fastest.
Value* RespellReduceWindow(Builder& b, const Op& op) {
  const Dims order = {0, 2, 3, 1};
  std::vector<Value*> inputs = {b.Transposed(op.inputs[0], order), op.inputs[1]};
  for (int i = 2; i < std::ssize(op.inputs); ++i) {
    const Dims values = xla::Picked(IntsAt(op, i), i < 6 ? order : Dims{0, 1, 4, 5, 6, 7, 2, 3});
    inputs.push_back(b.Sizes({values.begin(), values.end()}, DT_INT64, op.inputs[i]->constant->shape()));
  }
  return b.Transposed(b.Named(op.type(), inputs, op.attrs), InversePermutation(order));
}

bool MultipliesFloats(const Lowering& l) {
  return l.gives_floats() && l.in(0).type == DT_FLOAT && l.in(1).type == DT_FLOAT;
}

void LowerDot(Lowering& l) {
  const xla::DotNumbers numbers(l.op.attrs, l.in(0).rank(), l.in(1).rank());
  const auto shared = [&](const Dims* axes) {
    Extents dims = DimsAt(l.in(0), axes[0]);
    const Extents others = DimsAt(l.in(1), axes[1]);
    for (size_t i = 0; i < dims.size(); ++i) dims[i] = l.Same(dims[i], others[i]);
    return dims;
  };
  shared(numbers.contracted);
  Extents dims = shared(numbers.batch);
  for (const int side : {0, 1}) std::ranges::copy(DimsAt(l.in(side), numbers.free[side]), std::back_inserter(dims));
  l.Give(dims);
  numbers.Equation();  // Fails for too many axes.
  if (MultipliesFloats(l)) l.Is(Spelling());
}

Value* RespellDot(Builder& b, const Op& op) {
  Value* lhs = op.inputs[0];
  Value* rhs = op.inputs[1];
  const xla::DotNumbers numbers(op.attrs, lhs->rank(), rhs->rank());
  const Dims& batch = numbers.batch[0];
  if (numbers.contracted[0].size() == 1 && numbers.free[1].size() == 1 && !numbers.free[0].empty()) {
    const int64_t along[] = {numbers.contracted[0][0], numbers.contracted[1][0]};
    const bool batches_lead = batch == numbers.batch[1] && batch == xla::OtherAxes(std::ssize(batch), {});
    const bool has_one_matrix = batch.empty() && along[0] == lhs->rank() - 1;
    if (has_one_matrix || (batches_lead && numbers.free[0].size() == 1))
      return b.Product(lhs, rhs, along[0] != lhs->rank() - 1, along[1] == rhs->rank() - 1);
  }
  return b.Named("Einsum", {lhs, rhs}, {{"equation", numbers.Equation()}, {"N", 2}});
}

xla::Windows ConvWindows(const Op& op, const xla::ConvNumbers& numbers) {
  return {xla::Picked(op.inputs[1]->shape.dim_sizes(), numbers.filter), IntsAt(op, 2), IntsAt(op, 3), IntsAt(op, 4),
          IntsAt(op, 5)};
}

void LowerConv(Lowering& l) {
  const int rank = l.in(0).rank();
  const xla::ConvNumbers numbers(l.op.attrs, rank);
  // Kernels are chosen for the features and the filter's shape, which are the same on every request.
  for (const Size& size : l.in(1).dims()) l.symbols.Pin(size);
  Extents input = DimsAt(l.in(0), numbers.input);
  l.symbols.Pin(input.back());
  if (!AreConstant(l.op, 2) || !l.in(1).shape.IsFullyDefined()) return;
  const xla::Windows windows = ConvWindows(l.op, numbers);
  const int64_t batch_groups = l.op.attrs.IntOr("batch_group_count", 1);
  Partial dims(rank);
  dims[numbers.output[0]] = input[0].FloorDiv(batch_groups);
  for (int i = 0; i < rank - 2; ++i) dims[numbers.output[i + 1]] = WindowCount(l, windows, i, input[i + 1]);
  dims[numbers.output.back()] = windows.sizes.back();
  l.Give(dims);
  if (MultipliesFloats(l) && batch_groups == 1 && (rank == 3 || rank == 4) && input.back().is_constant() &&
      l.in(1).shape.num_elements() > 0)
    l.Is(Spelling());
}

// A convolution of a dilated input is the transpose of a strided one with the filter turned round. Null where the
// padding is more than that can say.
Value* AsTransposedConv(Builder& b, Value* image, Value* filter, WindowAttrs window, const Dims& spreads,
                        const Extents& result) {
  if (!AllAre(window.strides, 1) || image->dim(3) != filter->dim(2)) return nullptr;
  for (const int i : {0, 1}) {
    const int64_t full = (filter->shape[i] - 1) * window.dilations[i];
    window.pads_before[i] = full - window.pads_before[i];
    window.pads_after[i] = full - window.pads_after[i];
    if (window.pads_before[i] < 0 || window.pads_after[i] <= -spreads[i]) return nullptr;
    window.pads_after[i] = std::max<int64_t>(window.pads_after[i], 0);
  }
  window.strides = spreads;
  Value* turned = b.Transposed(b.Named("ReverseV2", {filter, b.Sizes({0, 1})}), {0, 1, 3, 2});
  return b.Convolved({ConvOp::Kind::kTransposed, window, {}}, {image, turned, b.Sizes(result, DT_INT32)});
}

Value* RespellConv(Builder& b, const Op& op) {
  const xla::ConvNumbers numbers(op.attrs, op.inputs[0]->rank());
  const xla::Windows windows = ConvWindows(op, numbers);
  const Extents result = DimsAt(*op.output(), numbers.output);
  // A line is an image of one row.
  const bool is_line = result.size() == 3;
  const auto planar = [&](const Dims& values, int64_t first) { return is_line ? Dims{first, values[0]} : values; };
  const auto with_row = [&](Extents dims, int axis) {
    if (is_line) dims.insert(dims.begin() + axis, 1);
    return dims;
  };
  Value* image = b.Transposed(op.inputs[0], numbers.input);
  Value* filter = b.Transposed(op.inputs[1], numbers.filter);
  image = b.Reshaped(image, with_row(image->dims(), 1));
  filter = b.Reshaped(filter, with_row(filter->dims(), 0));
  WindowAttrs window({{"strides", Dims(4, 1)}, {"padding", "VALID"}}, 2);
  window.padding = Padding::kExplicit;
  window.strides = planar(windows.strides, 1);
  window.dilations = planar(windows.dilations, 1);
  window.pads_before = planar(windows.spacing.low, 0);
  window.pads_after = planar(windows.spacing.high, 0);
  const Dims pads = Joined({window.pads_before, window.pads_after});
  Value* convolved = nullptr;
  if (!AllAre(windows.spacing.interior, 0)) {
    convolved = AsTransposedConv(b, image, filter, window, planar(IntsAt(op, 4), 1), with_row(result, 1));
  } else if (NoneIsNegative(pads)) {
    if (AllAre(pads, 0)) window.padding = Padding::kValid;
    const int64_t channels = image->shape[3];
    const bool is_depthwise = channels > 1 && filter->shape[2] == 1;
    if (is_depthwise)
      filter = b.Reshaped(filter, {filter->dim(0), filter->dim(1), channels, filter->shape[3] / channels});
    convolved =
        b.Convolved({is_depthwise ? ConvOp::Kind::kDepthwise : ConvOp::Kind::kPlain, window, {}}, {image, filter});
  }
  if (convolved == nullptr || convolved->shape.unknown_rank() || convolved->dims() != with_row(result, 1))
    return nullptr;
  return b.Transposed(b.Reshaped(convolved, result), InversePermutation(numbers.output));
}

constexpr LoweringRule kRules[] = {
    {"XlaDynamicSlice", LowerDynamicSlice},
    {"XlaDynamicUpdateSlice", LowerAlike},
    {"XlaScatter", LowerAlike},
    {"XlaSelectAndScatter", LowerAlike},
    {"XlaSort", LowerAlike},
    {"XlaKeyValueSort", LowerAlike},
    {"XlaVariadicSort", LowerAlike},
    {"XlaRngBitGenerator", LowerRandomBits},
    {"XlaGather", LowerGather},
    {"XlaPad", LowerPad},
    {"XlaReduce", LowerReduce},
    {"XlaVariadicReduce", LowerReduce},
    {"XlaVariadicReduceV2", LowerReduce},
    {"XlaReduceWindow", LowerReduceWindow},
    {"XlaDot", LowerDot},
    {"XlaDotV2", LowerDot},
    {"XlaConv", LowerConv},
    {"XlaConvV2", LowerConv},
};

}  // namespace

Span<const LoweringRule> XlaRules() { return kRules; }

Value* RespellXla(Builder& b, const Op& op) {
  if (op.is("XlaPad")) return RespellPad(b, op);
  if (op.is("XlaReduceWindow")) return RespellReduceWindow(b, op);
  if (op.is("XlaDot") || op.is("XlaDotV2")) return RespellDot(b, op);
  return op.is("XlaConv") || op.is("XlaConvV2") ? RespellConv(b, op) : RespellReduce(b, op);
}

}  // namespace runnel::ir
