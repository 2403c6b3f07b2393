// Moves transposes down past the ops that do not care about order, so that those between two layers with their channels
// first meet and cancel.
//
//   Relu(Transpose(x) + bias) -> Transpose(Relu(x + Transpose(bias)))

#include <algorithm>

#include "compiler/passes/passes.h"
#include "ops/array/axes.h"

namespace runnel::ir {
namespace {

bool MovesPast(const Op& op) {
  return op.as<Map>() != nullptr || op.as<Pad>() != nullptr || op.as<Concat>() != nullptr;
}

// Transposing it costs nothing when the program runs.
bool IsFree(const Value* operand) {
  return operand->is_constant() ||
         (!operand->aliases_variable && std::ranges::count(operand->shape.dim_sizes(), 1) + 1 >= operand->rank());
}

// The order that all the inputs that count were transposed by. Only where those transposes can then go, so that their
// number never grows.
std::optional<Dims> CommonOrder(Span<Value* const> inputs, int rank) {
  const auto lets_go = [](const Use& use) { return use.op->as<Transpose>() != nullptr || MovesPast(*use.op); };
  std::optional<Dims> order;
  for (const Value* input : inputs) {
    const auto* transpose = input->from<Transpose>();
    if (transpose == nullptr && IsFree(input)) continue;
    if (transpose == nullptr || input->rank() != rank || order.value_or(transpose->order) != transpose->order ||
        !std::ranges::all_of(input->uses, lets_go))
      return std::nullopt;
    order = transpose->order;
  }
  return order;
}

}  // namespace

bool SinkTransposes(Rewriter& rewriter, Op* op) {
  const int rank = op->output()->rank();
  if (!MovesPast(*op) || op->output()->type != DT_FLOAT || rank < 3) return false;
  const auto* pad = op->as<Pad>();
  const auto* concat = op->as<Concat>();
  std::vector<Value*> inputs = op->inputs;
  inputs.resize(pad != nullptr ? 1 : concat != nullptr ? concat->parts : inputs.size());
  const std::optional<Dims> order = CommonOrder(inputs, rank);
  if (!order) return false;

  Builder b(rewriter, op);
  const Dims inverse = InversePermutation(*order);
  for (Value*& input : inputs) {
    if (input->rank() == 0) continue;
    Extents dims = input->dims();
    dims.insert(dims.begin(), rank - input->rank(), 1);
    input = b.Transposed(b.Reshaped(input, dims), inverse);
  }
  Value* result = pad != nullptr ? b.Padded(inputs[0], {Permute(pad->before, inverse), Permute(pad->after, inverse)})
                  : concat != nullptr ? b.Concatenated(inputs, static_cast<int>((*order)[concat->axis]))
                                      : b.Mapped(op->as<Map>()->program, inputs);
  rewriter.Forward(op, b.Transposed(result, *order));
  return true;
}

}  // namespace runnel::ir
