#include "compiler/rewriter.h"

#include <algorithm>
#include <cmath>

#include "compiler/flops.h"
#include "compiler/signatures.h"
#include "ops/fused/interval.h"

namespace runnel::ir {

Op* Rewriter::AddOp(Op* at, std::string_view op, Span<Value* const> inputs, const Attrs& attrs,
                    std::vector<DataType> output_types) {
  const OpRecord* record = FindOpRecord(op);
  if (record == nullptr) Fail(StatusCode::kInternal, "a pass needs the op {}, which has no record", op);
  Op* added = program_.Insert(*at->region, at, {record, at->name, WithDefaults(op, attrs), {}, std::move(output_types)},
                              inputs, at->guard);
  Infer(*added);
  return added;
}

Value* Rewriter::Add(Op* at, std::string_view op, Span<Value* const> inputs, const Attrs& attrs) {
  Op* added = AddOp(at, op, inputs, attrs, {inputs[0]->type});
  if (added->output()->is_constant()) program_.Erase(added);
  return added->output();
}

Value* Rewriter::Reshaped(Op* at, Value* x, const Shape& shape) {
  if (x->shape == shape) return x;
  if (!x->is_constant()) return Add(at, "Reshape", {x, Sizes(shape)}, {{"T", x->type}});
  Value* reshaped = Constant(x->constant->Reshaped(TensorShape::From(shape)));
  reshaped->holder = x->holder;
  return reshaped;
}

Op* Rewriter::Replace(Op* root, std::string_view op, Span<Value* const> inputs, const Attrs& attrs,
                      Span<Op* const> absorbed) {
  Op* added = AddOp(root, op, inputs, attrs, root->output_types);
  for (int i = 0; i < std::ssize(root->outputs); ++i) Program::AdoptOutput(added, i, root->outputs[i]);
  added->keep = root->keep;
  added->fused_flops = FlopsOf(*root);
  added->fused_nodes = std::move(root->fused_nodes);
  for (Op* part : absorbed) {
    if (part == root) continue;
    added->fused_flops += FlopsOf(*part);
    if (part->name != root->name) added->fused_nodes.push_back(part->name);
    added->fused_nodes.insert(added->fused_nodes.end(), part->fused_nodes.begin(), part->fused_nodes.end());
    added->keep = std::exchange(part->keep, false) || added->keep;
  }
  const std::vector<Value*> old_inputs = root->inputs;
  program_.Erase(root);
  for (const Value* input : old_inputs) EraseIfUnused(input->producer);
  return added;
}

void Rewriter::Forward(Op* root, Value* value) {
  Program::ReplaceUses(root->output(), value);
  if (std::exchange(root->keep, false) && value->producer != nullptr) value->producer->keep = true;
  const std::vector<Value*> old_inputs = root->inputs;
  program_.Erase(root);
  for (const Value* input : old_inputs) EraseIfUnused(input->producer);
}

void Rewriter::EraseIfUnused(Op* op) {
  for (std::vector<Op*> pending = {op}; !pending.empty();) {
    op = pending.back();
    pending.pop_back();
    if (op == nullptr || op->region == nullptr || !op->is_pure() || op->keep ||
        std::any_of(op->outputs.begin(), op->outputs.end(), [](const Value* v) { return !v->uses.empty(); })) {
      continue;
    }
    for (const Value* input : op->inputs) pending.push_back(input->producer);
    program_.Erase(op);
  }
}

Op* FusableUser(const Value* value) {
  Op* user = value->only_user();
  const Op* producer = value->producer;
  const bool together =
      user != nullptr && producer != nullptr && user->region == producer->region && user->guard == producer->guard;
  return together && user->is_pure() && CanWaitFor(*producer, *user) ? user : nullptr;
}

Op* FusableProducer(const Value* value, std::string_view op) {
  return FusableUser(value) != nullptr ? value->made_by(op) : nullptr;
}

std::optional<float> UniformFloat(const Value* value) {
  if (!value->is_constant() || value->type != DT_FLOAT || value->constant->NumElements() == 0) return std::nullopt;
  const Span<const float> all = value->constant->values<float>();
  const auto is_first = [&](float x) { return x == all[0] && std::signbit(x) == std::signbit(all[0]); };
  return std::ranges::all_of(all, is_first) ? std::optional(all[0]) : std::nullopt;
}

std::optional<Dims> ConstantInts(const Value* value) {
  return value->is_constant() && DataTypeIsInteger(value->type) ? std::optional(IntsOf(*value->constant))
                                                                : std::nullopt;
}

std::optional<Dims> PermutationOf(const Op* transpose) {
  std::optional<Dims> order = ConstantInts(transpose->inputs[1]);
  const int rank = transpose->output()->shape.rank();
  if (!order || std::ssize(*order) != rank || transpose->inputs[0]->shape.rank() != rank) return std::nullopt;
  for (int64_t& axis : *order) axis = NormalizeAxis(axis, rank);
  return order;
}

bool CanWaitFor(const Op& op, const Op& later) {
  if (&op == &later) return true;
  if (op.keep) return false;
  if (std::ranges::none_of(op.inputs, AliasesVariable)) return true;
  // Further than this is rare, and not worth the time that looking takes.
  constexpr int kFurthest = 64;
  const Op* between = op.next;
  for (int steps = 0; between != nullptr && between != &later && steps < kFurthest; ++steps, between = between->next) {
    if (between->body != nullptr || (between->has(kStateful) && !between->has(kReadOnly))) return false;
  }
  return between == &later;
}

VectorFunction VectorFunctionOf(const Op& op) {
  const VectorFunction function = runnel::VectorFunctionOf(op.type());
  const bool same_shapes =
      op.inputs.size() == 2 && op.inputs[0]->shape.IsFullyDefined() && op.inputs[0]->shape == op.inputs[1]->shape;
  return Broadcasts(function.binary) || same_shapes ? function : VectorFunction();
}

bool IsFiniteConstant(const Value* value) {
  return value->is_constant() && value->type == DT_FLOAT &&
         (value->constant->NumElements() == 0 ||
          IntervalOf(value->constant->base<float>(), 1, 0, value->constant->NumElements(), 1).is_finite());
}

bool HasConstantParameters(const Op& op) {
  return std::all_of(op.inputs.begin() + 1, op.inputs.end(), [](const Value* input) { return input->is_constant(); });
}

Value* OtherInput(const Op* op, const Value* one) { return op->inputs[op->inputs[0] == one ? 1 : 0]; }

bool IsAddition(const Op* op) {
  return op->is("AddV2") || op->is("Add") || (op->is("BiasAdd") && op->attrs.String("data_format") == "NHWC");
}

}  // namespace runnel::ir
