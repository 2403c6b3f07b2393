// Replaces single ops by cheaper ones.
//
//   x * 1 -> x      Transpose(Transpose(x)) -> Transpose(x)      a Transpose(b) -> a b'      Pow(x, 2) -> Square(x)
//
// An op that copies is never replaced by its input where that is the memory of a reference variable.

#include <algorithm>
#include <cmath>

#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

using simd::Binary;

// The input that a Map's result always equals, or null.
Value* EqualOperand(const Op& op, const MapProgram& program) {
  const Binary function = program.only_binary();
  const bool commutes = function == Binary::kMul || function == Binary::kAdd;
  if (commutes || function == Binary::kSub || function == Binary::kDiv) {
    // Adding a positive zero changes a negative one, whose sign a division or an angle would show.
    const float neutral = function == Binary::kAdd ? -0.0F : function == Binary::kSub ? 0.0F : 1.0F;
    const auto is_neutral = [&](const Value* operand) {
      const std::optional<float> number = UniformFloat(operand);
      return number == neutral && std::signbit(*number) == std::signbit(neutral);
    };
    if (is_neutral(op.inputs[1])) return op.inputs[0];
    return commutes && is_neutral(op.inputs[0]) ? op.inputs[1] : nullptr;
  }
  if (program.steps.size() != 1 || !program.steps[0].selects()) return nullptr;
  const auto& [unary, binary, a, b, mask] = program.steps[0];
  const Value* condition = op.inputs[mask.index];
  if (condition->from<Fill>() != nullptr) condition = condition->producer->inputs[1];
  if (!condition->is_constant() || condition->constant->NumElements() == 0) return nullptr;
  const Span<const bool> truths = condition->constant->values<bool>();
  return std::ranges::count(truths, truths[0]) == std::ssize(truths) ? op.inputs[truths[0] ? a.index : b.index]
                                                                     : nullptr;
}

// The input whose elements the result has, in order; or null.
Value* SameElements(const Op& op) {
  if (const auto* map = op.as<Map>()) return EqualOperand(op, map->program);
  const auto* slice = op.as<Slice>();
  const auto* concat = op.as<Concat>();
  const bool may = op.as<Reduce>() != nullptr || op.as<Tile>() != nullptr || op.as<Pad>() != nullptr ||
                   slice != nullptr || (concat != nullptr && concat->parts == 1);
  // A reduction of nothing gives something, and neither shows in a count of zero.
  return may && op.output()->count() != 0 ? op.inputs[slice != nullptr ? slice->data : 0] : nullptr;
}

Value* WithoutTransposes(Builder& b, const Op& op, Contract product) {
  std::vector<Value*> inputs = op.inputs;
  for (const int i : {0, 1}) {
    const auto* transpose = inputs[i]->from<Transpose>();
    if (transpose == nullptr || inputs[i]->producer->inputs[0]->aliases_variable) continue;
    Dims order = transpose->order;
    std::swap(order[order.size() - 2], order[order.size() - 1]);
    if (!std::ranges::is_sorted(order)) continue;
    inputs[i] = inputs[i]->producer->inputs[0];
    bool& is_transposed = i == 0 ? product.transpose_a : product.transpose_b;
    is_transposed = !is_transposed;
  }
  return inputs != op.inputs ? b.Product(inputs[0], inputs[1], product.transpose_a, product.transpose_b) : nullptr;
}

// Null if there is nothing simpler.
Value* Simpler(Builder& b, const Op& op) {
  Value* x = op.inputs[0];
  const Value* result = op.output();
  if (op.as<Reshape>() != nullptr) {
    const bool is_plain = op.has(kView) && !SameDims(*x, *result) && x->from<Reshape>() == nullptr;
    return is_plain ? nullptr : b.Reshaped(x, result->dims());
  }
  if (const auto* transpose = op.as<Transpose>()) {
    Dims moved;
    for (const int64_t axis : transpose->order) {
      if (x->dim(static_cast<int>(axis)) != 1) moved.push_back(axis);
    }
    const bool gains = x->from<Transpose>() != nullptr || std::ranges::is_sorted(moved);
    return gains && !x->aliases_variable ? b.Transposed(x, transpose->order) : nullptr;
  }
  if (const auto* product = op.as<Contract>())
    return product->of_matrices ? WithoutTransposes(b, op, *product) : nullptr;
  if (const auto* power = op.as<Power>()) {
    MapProgram program = MapProgram::Of(simd::Unary::kSquare);
    if (power->exponent == 3) program.Add({.binary = Binary::kMul, .a = program.last(), .b = Term::Operand(0)});
    return power->exponent == 2 || power->exponent == 3 ? b.Mapped(program, {x}) : nullptr;
  }
  Value* same = SameElements(op);
  return same != nullptr && !same->aliases_variable && same->count() == result->count()
             ? b.Reshaped(same, result->dims())
             : nullptr;
}

}  // namespace

void Simplify(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region == nullptr || op->core == nullptr || op->outputs.size() != 1) continue;
    Builder b(rewriter, op);
    if (Value* simpler = Simpler(b, *op)) {
      rewriter.Forward(op, simpler);
    } else {
      SinkTransposes(rewriter, op);
    }
  }
}

}  // namespace runnel::ir
