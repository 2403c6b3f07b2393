// Joins two _Recurrence steps of which neither needs the other, so that each can have a thread to itself.

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "compiler/passes/passes.h"
#include "ops/core/recurrence.h"

namespace runnel::ir {
namespace {

bool IsRecurrence(const Op* op) { return op->record == &kRecurrenceRecord; }

// The ops between `first` and the next recurrence that need its results, and then that recurrence. None unless all of
// those can wait until after it.
std::optional<std::vector<Op*>> FindPartner(Op* first) {
  if (std::ranges::any_of(first->inputs, &Value::aliases_variable)) return std::nullopt;
  std::unordered_set<const Op*> later = {first};
  std::vector<Op*> found;
  for (Op* op = first->next; op != nullptr && op->body == nullptr; op = op->next) {
    const bool needs =
        std::ranges::any_of(op->inputs, [&](const Value* input) { return later.contains(input->producer); });
    if (!needs && !IsRecurrence(op)) continue;
    if (!op->is_pure() || op->guard != first->guard || std::ranges::any_of(op->inputs, &Value::aliases_variable)) break;
    if (needs && IsRecurrence(op)) break;
    found.push_back(op);
    if (!needs) return found;
    later.insert(op);
  }
  return std::nullopt;
}

// Gives the place before `at` to an op that does the work of `parts`, with all their inputs and outputs.
void Rebuild(Rewriter& rewriter, Op* at, Span<Op* const> parts, const Attrs& attrs) {
  OpInstance instance{parts[0]->record, parts[0]->name, attrs};
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  for (const Op* part : parts) {
    inputs.insert(inputs.end(), part->inputs.begin(), part->inputs.end());
    outputs.insert(outputs.end(), part->outputs.begin(), part->outputs.end());
    instance.output_types.insert(instance.output_types.end(), part->output_types.begin(), part->output_types.end());
  }
  Op* rebuilt = rewriter.program().Insert(*at->region, at, std::move(instance), inputs, parts[0]->guard);
  rebuilt->core = parts[0]->core;
  for (int i = 0; i < std::ssize(outputs); ++i) Program::AdoptOutput(rebuilt, i, outputs[i]);
  for (Op* part : parts) {
    rebuilt->keep = rebuilt->keep || part->keep;
    rebuilt->fused_nodes.insert(rebuilt->fused_nodes.end(), part->fused_nodes.begin(), part->fused_nodes.end());
    rewriter.program().Erase(part);
  }
}

}  // namespace

void PairRecurrences(Rewriter& rewriter) {
  for (Op* first : rewriter.program().Ops()) {
    std::optional<std::vector<Op*>> waiting =
        first->region != nullptr && IsRecurrence(first) ? FindPartner(first) : std::nullopt;
    if (!waiting) continue;
    Op* second = waiting->back();
    waiting->pop_back();
    std::vector plans = {CoreOf<RecurrenceOp>(first->attrs).plans[0], CoreOf<RecurrenceOp>(second->attrs).plans[0]};
    plans[1].first_input = static_cast<int>(first->inputs.size());
    plans[1].first_output = static_cast<int>(first->outputs.size());
    Op* at = second->next;
    Rebuild(rewriter, at, {first, second}, CoreAttrs(RecurrenceOp{std::move(plans)}));
    for (Op* op : *waiting) Rebuild(rewriter, at, {op}, op->attrs);
  }
}

}  // namespace runnel::ir
