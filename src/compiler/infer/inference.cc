#include "compiler/infer/inference.h"

#include <algorithm>

#include "compiler/infer/fold.h"
#include "compiler/infer/rule_context.h"
#include "compiler/lower/lowering.h"

namespace runnel::ir {
namespace {

void Reset(Op& op, bool never) {
  op.core = nullptr;
  op.may_refuse = false;
  for (Value* output : op.outputs) static_cast<Facts&>(*output) = {.never = never};
}

void InferBranch(Op& op) {
  const std::optional<bool> reached = KnownTruth(op.inputs[0]);
  const int ways = static_cast<int>(op.outputs.size());
  for (Value* output : op.outputs) output->shape = TensorShape();
  if (reached != false && !op.inputs[1]->is_constant()) return;
  const int chosen = reached == false
                         ? -1
                         : ChosenBranch(static_cast<BranchMode>(op.attrs.Int("mode")), *op.inputs[1]->constant, ways);
  for (int way = 0; way < ways; ++way) {
    if (way != chosen || reached == true) op.outputs[way]->set_constant(Tensor(way == chosen));
  }
}

void InferLogic(Op& op) {
  const bool decisive = op.kind == Op::Kind::kEither;
  const auto count = [&](bool truth) {
    return std::ranges::count_if(op.inputs, [&](Value* guard) { return KnownTruth(guard) == truth; });
  };
  op.output()->shape = TensorShape();
  if (count(decisive) > 0) op.output()->set_constant(Tensor(decisive));
  if (count(!decisive) == std::ssize(op.inputs)) op.output()->set_constant(Tensor(!decisive));
}

// The dimensions that the op's own rule knows, and for the others, those of its lowering.
Outline Combine(const Shape& shape, const Outline& lowered) {
  if (shape.unknown_rank()) return lowered;
  Partial dims = lowered && std::ssize(*lowered) == shape.rank() ? *lowered : Partial(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != kUnknownDim) dims[axis] = shape[axis];
  }
  return dims;
}

}  // namespace

void Inference::InferAll(Program& program) {
  // Each round shows the earlier ops what the later ones have found to be equal.
  constexpr int kMostRounds = 8;
  symbols.TakeNews();
  Intermediates intermediates(environment);
  for (int round = 0; round == 0 || (round < kMostRounds && symbols.TakeNews()); ++round) {
    for (Value* feed : program.body().arguments) {
      Extents dims;
      for (const int64_t size : feed_shapes_[feed->index].dim_sizes())
        dims.push_back(size != kUnknownDim ? size
                                           : symbols.Simplest(symbols.OfFeed(feed, static_cast<int>(dims.size()))));
      feed->set_dims(std::move(dims));
    }
    for (Op* op = program.body().first; op != nullptr; op = op->next) intermediates.Visit(*op, [&] { Infer(*op); });
  }
  intermediates.Finish(program);
}

void Inference::Infer(Op& op, bool wanted) {
  const bool is_kernel = op.kind == Op::Kind::kKernel;
  const bool never = KnownTruth(op.guard) == false || (is_kernel && std::ranges::any_of(op.inputs, &Value::never));
  const bool has_constant_inputs = std::ranges::all_of(op.inputs, &Value::is_constant);
  const bool is_folded = op.is_pure() && has_constant_inputs && !op.outputs.empty() &&
                         std::ranges::all_of(op.outputs, &Value::is_constant);
  if (op.as<Fused>() != nullptr || (is_folded && !never)) return;
  Reset(op, never);
  if (never) return;
  if (!is_kernel) ReplaceStandIns(op);
  switch (op.kind) {
    case Op::Kind::kKernel: {
      const auto start = has_constant_inputs ? RunControl::Clock::now() : RunControl::Clock::time_point();
      if (!CatchBadInput([&] { InferKernel(op, wanted); }).ok()) Reset(op, false);
      ReplaceStandIns(op);
      // Only a result that is shared is kept for the next attempt.
      if (has_constant_inputs && !op.outputs.empty() && op.output()->holder != nullptr)
        environment.control.CheckAfterFolding(RunControl::Clock::now() - start);
      if (GivesVariablesMemory(op) || (op.has(kView) && op.inputs[0]->aliases_variable))
        op.output()->aliases_variable = true;
      return;
    }
    case Op::Kind::kBranch:
      if (!CatchBadInput([&] { InferBranch(op); }).ok()) Reset(op, false);
      return;
    case Op::Kind::kBoth:
    case Op::Kind::kEither:
      return InferLogic(op);
    case Op::Kind::kMerge:
      return InferMerge(op);
    case Op::Kind::kLoop:
      return InferLoop(op);
    default:
      return;
  }
}

void Inference::InferKernel(Op& op, bool wanted) {
  RunShapeRule(op);
  Lowering lowering(op, *this);
  lowering.Run();
  for (Value* output : op.outputs) {
    if (output->shape.IsFullyDefined()) continue;
    // In a loop, what is inferred may rest on a guess about the carried values that turns out wrong.
    const Op* rule = op.region->loop == nullptr ? &op : nullptr;
    if (!SetOutline(*output, Combine(output->shape, lowering.outline(output->index)), rule) &&
        (output->index == 0 || !output->uses.empty()))
      op.core = nullptr;
  }
  if (!op.is_pure() || !op.record->has_kernel() || op.outputs.empty()) return;
  if (std::ranges::all_of(op.inputs, &Value::is_constant)) return Fold(op, op.guard != nullptr && !wanted, environment);
  lowering.FollowElements();
}

bool Inference::SetOutline(Value& value, const Outline& outline, const Op* by_rule_of) {
  if (!outline) return false;
  // Strides are products of dimensions, and must stay small too.
  constexpr int64_t kMostTerms = 256;
  int64_t terms = 1;
  bool all_known = true;
  Extents dims;
  for (const std::optional<Size>& size : *outline) {
    const int axis = static_cast<int>(dims.size());
    const bool is_usable = size && size->IsSimple() && !(size->is_constant() && size->constant() < 0) &&
                           terms * size->term_count() <= kMostTerms;
    terms *= is_usable ? std::max<int64_t>(size->term_count(), 1) : 1;
    dims.push_back(is_usable ? *size : symbols.Of(&value, axis));
    if (!is_usable && by_rule_of != nullptr && !symbols.IsKnown(dims.back())) {
      if (auto formula = FormulaOf(*by_rule_of, value.index, axis, symbols))
        symbols.Define(dims.back(), std::move(*formula));
    }
    dims.back() = symbols.Simplest(dims.back());
    all_known = all_known && is_usable;
  }
  value.set_dims(std::move(dims));
  return all_known;
}

const std::shared_ptr<Resource>* KnownResource(const Value& handle) {
  const bool known = handle.type == DT_RESOURCE && handle.is_constant() && handle.constant->NumElements() == 1;
  return known ? &handle.constant->item<ResourceHandle>().resource : nullptr;
}

int ChosenBranch(BranchMode mode, const Tensor& selector, int ways) {
  if (mode == BranchMode::kTruthy) return IsTruthy(selector) ? 1 : 0;
  Require(selector.dims() == 0, "the selector must be a scalar, but has the shape {}", selector.shape());
  if (mode == BranchMode::kBool) return IsTruthy(selector) ? 1 : 0;
  const int64_t index = ScalarInt(selector);
  return index >= 0 && index < ways ? static_cast<int>(index) : ways - 1;
}

}  // namespace runnel::ir
