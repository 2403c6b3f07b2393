#include "compiler/passes/loops.h"

#include <algorithm>

#include "compiler/passes/views.h"

namespace runnel::ir {
namespace {

std::optional<int64_t> ConstantInt(const Value* value) {
  const bool known = value->is_constant() && value->type == DT_INT32 && value->shape.rank() == 0;
  return known ? std::optional(ScalarInt(*value->constant)) : std::nullopt;
}

// The first turn on which `condition` is false.
std::optional<int64_t> FirstFailure(const Value* condition, const Op& loop, int depth_left) {
  const Op* op = WithoutIdentities(condition)->producer;
  if (op == nullptr || depth_left == 0) return std::nullopt;
  if (op->is("LogicalAnd")) {
    const std::optional<int64_t> first = FirstFailure(op->inputs[0], loop, depth_left - 1);
    const std::optional<int64_t> second = FirstFailure(op->inputs[1], loop, depth_left - 1);
    return first && second ? std::min(first, second) : std::nullopt;
  }
  if (!op->is("Less")) return std::nullopt;
  const std::optional<Progression> counter = ProgressionOf(op->inputs[0], loop);
  const std::optional<int64_t> limit = ConstantInt(op->inputs[1]);
  if (!counter || counter->step != 1 || !limit) return std::nullopt;
  return std::max<int64_t>(*limit - counter->start, 0);
}

}  // namespace

bool IsPlainProduct(const Op& op) {
  return op.is("MatMul") && IsFixedFloats(op.output()) && IsFixedFloats(op.inputs[0]) && op.inputs[1]->is_constant() &&
         !op.attrs.Bool("transpose_a") && !op.attrs.Bool("transpose_b");
}

std::vector<Value*> JoinedParts(const Op* op) {
  if (op == nullptr || !op->is("ConcatV2") || op->output()->shape.rank() != 2) return {};
  const std::optional<Dims> axis = ConstantInts(op->inputs.back());
  std::vector<Value*> parts(op->inputs.begin(), op->inputs.end() - 1);
  return axis && (*axis)[0] % 2 != 0 && std::ranges::all_of(parts, IsSteadyFloats) ? parts : std::vector<Value*>();
}

std::vector<Value*> LeftParts(const Op& product) {
  const Op* concat = product.inputs[0]->producer;
  std::vector<Value*> parts = JoinedParts(concat);
  return parts.empty() || concat->region != product.region ? std::vector{product.inputs[0]} : parts;
}

void SplitProduct(Rewriter& rewriter, Op* product, FunctionRef<bool(const Value*)> is_early,
                  FunctionRef<Value*(Value*, Value*)> early_term) {
  const std::vector<Value*> parts = LeftParts(*product);
  Value* sum = nullptr;
  for (int64_t first = 0, end = 0, row = 0; first < std::ssize(parts); first = end) {
    const bool early = is_early(parts[first]);
    for (end = first + 1; !early && end < std::ssize(parts) && !is_early(parts[end]);) ++end;
    std::vector<Value*> run(parts.begin() + first, parts.begin() + end);
    run.push_back(rewriter.Constant(Tensor(1)));
    Value* left = end - first == 1 ? run[0] : rewriter.Add(product, "ConcatV2", run, {{"N", end - first}});
    Value* right = product->inputs[1];
    if (parts.size() > 1)
      right = rewriter.Add(product, "Slice", {right, rewriter.Ints({row, 0}), rewriter.Ints({left->shape[1], -1})});
    row += left->shape[1];
    Value* term = early ? early_term(left, right) : rewriter.Add(product, "MatMul", {left, right});
    sum = sum == nullptr ? term : rewriter.Add(product, "AddV2", {sum, term});
  }
  rewriter.Forward(product, sum);
}

const Value* WithoutIdentities(const Value* value) {
  while (const Op* identity = value->made_by("Identity")) value = identity->inputs[0];
  return value;
}

Value* NextOf(const Value* argument) {
  return argument->argument_of->last->inputs[Op::kFirstCarried + argument->index];
}

bool IsReadyBefore(const Value* value, const Op& loop) {
  const Op* producer = value->producer;
  return IsDefinedOutside(*value, *loop.body) && !AliasesVariable(value) &&
         (producer == nullptr || producer->guard == nullptr || producer->guard == loop.guard);
}

std::optional<int64_t> CounterStep(const Value* value, const Op& loop) {
  value = WithoutIdentities(value);
  if (value->argument_of != loop.body || value->shape.rank() != 0) return std::nullopt;
  const Op* next = WithoutIdentities(NextOf(value))->producer;
  if (next == nullptr || !IsAddition(next)) return std::nullopt;
  for (const int i : {0, 1}) {
    if (WithoutIdentities(next->inputs[i]) == value) return ConstantInt(next->inputs[1 - i]);
  }
  return std::nullopt;
}

std::optional<Progression> ProgressionOf(const Value* value, const Op& loop) {
  if (const std::optional<int64_t> constant = ConstantInt(value)) return Progression{*constant, 0};
  const std::optional<int64_t> step = CounterStep(value, loop);
  const std::optional<int64_t> start = step ? ConstantInt(loop.inputs[WithoutIdentities(value)->index]) : std::nullopt;
  return start ? std::optional(Progression{*start, *step}) : std::nullopt;
}

std::optional<int64_t> TurnsOf(const Op& loop) {
  constexpr int kDeepestCondition = 4;
  const Value* again = loop.body->last->inputs[0];
  const Op* branch = again->producer;
  if (branch == nullptr || branch->kind != Op::Kind::kBranch || branch->outputs.size() != 2 || again->index != 1 ||
      KnownTruth(branch->inputs[0]) != true) {
    return std::nullopt;
  }
  return FirstFailure(branch->inputs[1], loop, kDeepestCondition);
}

}  // namespace runnel::ir
