#include <algorithm>
#include <ranges>

#include "compiler/cleanup.h"
#include "compiler/lower/builder.h"

namespace runnel::ir {
namespace {

// The one value that a control op is left with once the constant guards among its inputs are taken into account.
void ForwardSettled(Op& op) {
  if (op.kind == Op::Kind::kBranch) {
    // With a constant selector, the way that is taken is open exactly when the branch is reached.
    const auto open = [](const Value* way) { return !way->is_constant(); };
    if (std::count_if(op.outputs.begin(), op.outputs.end(), open) == 1 && op.inputs[1]->is_constant()) {
      Program::ReplaceUses(*std::find_if(op.outputs.begin(), op.outputs.end(), open), op.inputs[0]);
    }
  } else if (op.kind == Op::Kind::kBoth || op.kind == Op::Kind::kEither) {
    const auto open = [](const Value* guard) { return !KnownTruth(guard).has_value(); };
    if (std::count_if(op.inputs.begin(), op.inputs.end(), open) == 1) {
      Program::ReplaceUses(op.output(), *std::find_if(op.inputs.begin(), op.inputs.end(), open));
    }
  } else if (op.kind == Op::Kind::kMerge) {
    const auto values_end = op.inputs.begin() + std::ssize(op.inputs) / 2;
    if (op.outputs[1]->is_constant()) {
      Program::ReplaceUses(op.output(), op.inputs[op.outputs[1]->constant->item<int32_t>()]);
    } else if (std::all_of(op.inputs.begin(), values_end, [&](const Value* v) { return v == op.inputs[0]; })) {
      Program::ReplaceUses(op.output(), op.inputs[0]);
    }
  }
}

// Leaves the users of a known output with a free-standing constant, for an op that must stay for its other outputs.
void DetachConstants(Program& program, Op& op) {
  for (Value* output : op.outputs) {
    if (!output->is_constant() || output->uses.empty()) continue;
    Value* constant = program.Constant(*output->constant);
    static_cast<Facts&>(*constant) = *output;
    Program::ReplaceUses(output, constant);
  }
}

// Leaves one op of each chain that computes a shape. It goes backwards, so that the links in between are never built.
void ComputeFromSizes(Rewriter& rewriter) {
  const std::vector<Op*> ops = rewriter.program().Ops();
  for (Op* op : std::views::reverse(ops)) {
    if (op->region == nullptr || !op->is_pure()) continue;
    for (Value* output : op->outputs) {
      const std::optional<Extents> sizes = output->elements != nullptr ? Complete(*output->elements) : std::nullopt;
      if (sizes && !output->uses.empty())
        Program::ReplaceUses(output,
                             Builder(rewriter, op).Sizes(*sizes, output->type, TensorShape::From(output->shape)));
    }
    if (!op->outputs.empty() && op->output()->elements != nullptr) rewriter.EraseIfUnused(op);
  }
}

}  // namespace

bool FoldConstants(Rewriter& rewriter) {
  Program& program = rewriter.program();
  rewriter.inference().InferAll(program);

  bool settled = false;
  for (Op* op : program.Ops()) {
    if (op->region == nullptr) continue;
    const std::optional<bool> runs = KnownTruth(op->guard);
    const bool known = !op->outputs.empty() &&
                       std::all_of(op->outputs.begin(), op->outputs.end(), [](Value* v) { return v->is_constant(); });
    if (runs == false || known || (op->kind == Op::Kind::kRequireLive && KnownTruth(op->inputs[0]) == true)) {
      settled = settled || op->kind != Op::Kind::kKernel;
      program.Erase(op);
      continue;
    }
    if (runs == true) Program::SetGuard(op, nullptr);
    if (op->kind != Op::Kind::kKernel && !op->outputs.empty() && !op->output()->uses.empty()) {
      ForwardSettled(*op);
      settled = settled || op->output()->uses.empty();
    } else if (op->kind == Op::Kind::kBranch) {
      ForwardSettled(*op);
    }
    DetachConstants(program, *op);
  }
  if (!settled) ComputeFromSizes(rewriter);
  return settled;
}

}  // namespace runnel::ir
