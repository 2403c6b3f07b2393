// Runs convolutions and pooling with their channels last, and moves transposes down past the ops that do not care
// about order, so that those between two such layers meet and cancel.

#include <algorithm>

#include "compiler/pass.h"
#include "ops/math/elementwise.h"

namespace runnel::ir {
namespace {

Dims Inverse(const Dims& order) {
  Dims inverse(order.size(), 0);
  for (size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = static_cast<int64_t>(axis);
  return inverse;
}

// Reorders a list that has the same number of entries for each axis.
Dims Permuted(Span<const int64_t> list, const Dims& order) {
  const size_t each = list.size() / order.size();
  Dims permuted;
  for (const int64_t axis : order) {
    for (size_t i = 0; i < each; ++i) permuted.push_back(list[axis * each + i]);
  }
  return permuted;
}

// `x` transposed, which may be what `x` was transposed from.
Value* Transposed(Rewriter& rewriter, Op* at, Value* x, const Dims& order) {
  const Op* inner = x->made_by("Transpose");
  if (inner != nullptr && PermutationOf(inner) == Inverse(order) && !AliasesVariable(inner->inputs[0]))
    return inner->inputs[0];
  return rewriter.Add(at, "Transpose", {x, rewriter.Ints(order)}, {{"T", x->type}});
}

// Replaces `op` by the same op on other inputs, followed by a transpose.
void Redo(Rewriter& rewriter, Op* op, Span<Value* const> inputs, const Attrs& attrs, const Dims& order) {
  Value* result = rewriter.AddOp(op, op->type(), inputs, attrs, op->output_types)->output();
  rewriter.Forward(op, Transposed(rewriter, op, result, order));
}

void PutChannelsLast(Rewriter& rewriter, Op* op) {
  const Dims order = {0, 2, 3, 1};
  Attrs attrs = op->attrs;
  attrs.Set("data_format", "NHWC");
  for (const char* name : {"strides", "dilations", "ksize", "explicit_paddings"}) {
    if (attrs.Has(name)) attrs.Set(name, Permuted(op->attrs.Ints(name), order));
  }
  std::vector<Value*> inputs = op->inputs;
  inputs[0] = Transposed(rewriter, op, inputs[0], order);
  Redo(rewriter, op, inputs, attrs, Inverse(order));
}

bool IsElementwise(const Op& op) {
  const VectorFunction function = VectorFunctionOf(op);
  return function.unary != simd::Unary::kNone || function.binary != simd::Binary::kNone;
}

bool MovesPast(const Op& op) { return IsElementwise(op) || op.is("Pad") || op.is("ConcatV2"); }

// Only where the transposes above can then go, so that their number never grows.
void SinkTransposes(Rewriter& rewriter, Op* op) {
  const size_t data = op->is("Pad") ? 1 : op->inputs.size() - (op->is("ConcatV2") ? 1 : 0);
  const int rank = op->output()->shape.rank();
  std::optional<Dims> order;
  for (size_t i = 0; i < op->inputs.size(); ++i) {
    const Value* input = op->inputs[i];
    if (input->is_constant() && input->shape.rank() <= std::max(rank, 2)) continue;
    const Op* transpose = i < data ? input->made_by("Transpose") : nullptr;
    const auto lets_go = [](const Use& use) {
      return use.op->is("Transpose") || MovesPast(*use.op) || use.op->attrs.StringOr("data_format", "") == "NCHW";
    };
    if (transpose == nullptr || input->shape.rank() != rank || (order && order != PermutationOf(transpose)) ||
        !std::ranges::all_of(input->uses, lets_go))
      return;
    order = PermutationOf(transpose);
    if (!order) return;
  }
  if (!order || rank < 3) return;

  const Dims inverse = Inverse(*order);
  std::vector<Value*> inputs = op->inputs;
  for (size_t i = 0; i < data; ++i) {
    if (inputs[i]->shape.rank() == 0) continue;
    if (inputs[i]->is_constant())
      inputs[i] = rewriter.Reshaped(op, inputs[i],
                                    Shape(Dims(rank - inputs[i]->shape.rank(), 1)).Concatenate(inputs[i]->shape));
    inputs[i] = Transposed(rewriter, op, inputs[i], inverse);
  }
  if (data < inputs.size()) {
    const Tensor& parameter = *inputs.back()->constant;
    const Dims moved = op->is("Pad") ? Permuted(IntsOf(parameter), inverse)
                                     : Dims{(*order)[NormalizeAxis(ScalarInt(parameter), rank)]};
    inputs.back() = rewriter.Constant(IntVector(moved, parameter.dtype()).Reshaped(parameter.shape()));
  }
  Redo(rewriter, op, inputs, op->attrs, *order);
}

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region == nullptr || !op->is_pure() || op->outputs.size() != 1 || op->output()->type != DT_FLOAT ||
        op->output()->shape.unknown_rank())
      continue;
    const bool is_layer = op->is("Conv2D") || op->is("DepthwiseConv2dNative") || op->is("MaxPool") ||
                          op->is("AvgPool") || (op->is("BiasAdd") && op->inputs[0]->made_by("Transpose") != nullptr);
    if (is_layer && op->inputs[0]->shape.rank() == 4 && op->attrs.String("data_format") == "NCHW") {
      PutChannelsLast(rewriter, op);
    } else if (MovesPast(*op) && !op->is("BiasAdd")) {
      SinkTransposes(rewriter, op);
    }
  }
}

const Pass kPass("channels_last", Stage::kSimplify, Run);

}  // namespace
}  // namespace runnel::ir
