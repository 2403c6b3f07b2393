#include "compiler/matching.h"

#include <algorithm>
#include <cmath>

#include "ops/core/interval.h"
#include "ops/stored_weight.h"

namespace runnel::ir {

bool IsFloats(const Value* value) {
  return value->type == DT_FLOAT && !value->shape.unknown_rank() &&
         std::ranges::count(value->shape.dim_sizes(), 0) == 0;
}

bool CanWaitFor(const Op& op, const Op& later) {
  if (&op == &later) return true;
  if (op.keep) return false;
  if (std::ranges::none_of(op.inputs, &Value::aliases_variable)) return true;
  // Further than this is rare, and not worth the time that looking takes.
  constexpr int kFurthest = 64;
  const Op* between = op.next;
  for (int steps = 0; between != nullptr && between != &later && steps < kFurthest; ++steps, between = between->next) {
    if (between->body != nullptr || (between->has(kStateful) && !between->has(kReadOnly))) return false;
  }
  return between == &later;
}

Op* FusableUser(const Value* value) {
  Op* user = value->only_user();
  const Op* producer = value->producer;
  const bool together =
      user != nullptr && producer != nullptr && user->region == producer->region && user->guard == producer->guard;
  return together && user->is_pure() && CanWaitFor(*producer, *user) ? user : nullptr;
}

simd::Unary UnaryOf(const Op* op) {
  const Map* map = op != nullptr ? op->as<Map>() : nullptr;
  return map != nullptr ? map->program.only_unary() : simd::Unary::kNone;
}

simd::Binary BinaryOf(const Op* op) {
  const Map* map = op != nullptr ? op->as<Map>() : nullptr;
  return map != nullptr ? map->program.only_binary() : simd::Binary::kNone;
}

std::optional<float> UniformFloat(const Value* value) {
  if (value->from<Fill>() != nullptr) value = value->producer->inputs[1];
  if (!value->is_constant() || value->type != DT_FLOAT || value->constant->NumElements() == 0) return std::nullopt;
  const Tensor plain = PlainValue(*value->constant);
  const Span<const float> all = plain.values<float>();
  const auto is_first = [&](float x) { return x == all[0] && std::signbit(x) == std::signbit(all[0]); };
  return std::ranges::all_of(all, is_first) ? std::optional(all[0]) : std::nullopt;
}

std::optional<float> NumberOf(const Value* value) {
  return value->shape.num_elements() == 1 ? UniformFloat(value) : std::nullopt;
}

bool IsFiniteConstant(const Value* value) {
  return value->is_constant() && IsFloats(value) &&
         IntervalOf(PlainValue(*value->constant).base<float>(), 1, 0, value->constant->NumElements(), 1).is_finite();
}

std::optional<Size> SizeOf(const Value* value) {
  const std::optional<Partial> elements = value->rank() == 0 ? ElementsOf(value->type, *value) : std::nullopt;
  return elements ? (*elements)[0] : std::nullopt;
}

bool LeavesShape(const Value* operand, const Value* x) {
  if (operand->shape.unknown_rank() || operand->rank() > x->rank()) return false;
  for (int axis = -operand->rank(); axis < 0; ++axis) {
    if (operand->dim(axis) != 1 && operand->dim(axis) != x->dim(axis)) return false;
  }
  return true;
}

bool SpansRow(const Value* columns, const Value* x, int64_t length) {
  const Shape& shape = columns->shape;
  if (shape.num_elements() != length) return false;
  int axes = 0;
  while (shape.Sub(shape.rank() - axes).num_elements() < length) ++axes;
  return x->rank() >= axes && x->shape.Sub(x->rank() - axes) == shape.Sub(shape.rank() - axes);
}

Extents Permuted(const Extents& sizes, const Dims& order) {
  Extents permuted;
  for (const int64_t axis : order) permuted.push_back(sizes[axis]);
  return permuted;
}

}  // namespace runnel::ir
