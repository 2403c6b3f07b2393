// Makes one _Recurrence of a counted loop that carries only matrices, and lists that it fills with them.

#include <algorithm>

#include "compiler/pass.h"
#include "compiler/passes/cell.h"
#include "compiler/passes/loops.h"
#include "ops/containers/tensor_list.h"

namespace runnel::ir {
namespace {

// The planning recurses over the body.
constexpr int kMostOps = 1000;
// A run can be cancelled only between steps, so a loop that computes more elements than this keeps its own.
constexpr double kMostElements = 1 << 28;

// Whether every op runs on every turn, and none has an effect or can fail unnoticed.
bool IsStraight(const Op& loop) {
  const Op* repeat = loop.body->last;
  int count = 0;
  for (const Op* op = loop.body->first; op != repeat; op = op->next) {
    if (op == repeat->inputs[0]->producer) continue;
    if (!op->is_pure() || op->keep || (op->guard != nullptr && op->guard != repeat->inputs[0]) || ++count > kMostOps)
      return false;
  }
  return true;
}

// What one of the loop's outputs is made from.
struct Outcome {
  int result = -1;
  bool stacked = false;  // Of all the turns, rather than the last.
  bool as_list = false;
  int32_t counter = 0;  // Where there is no result.
  Shape element_shape;  // That the list was declared with, and keeps.
};

// The list, if it holds this many floats of a shape like `item`. What they are does not matter, since all are
// overwritten.
const TensorList* RoomFor(const Value* list, int64_t count, const Shape& item) {
  if (!list->is_constant() || list->shape.rank() != 0) return nullptr;
  const auto* known = dynamic_cast<const TensorList*>(list->constant->item<Variant>().value.get());
  const bool fits = known != nullptr && known->size() == count && known->element_dtype == DT_FLOAT &&
                    known->element_shape.IsCompatibleWith(item);
  return fits ? known : nullptr;
}

std::optional<Outcome> OutcomeOfList(const Value* list, const Op& loop, int64_t turns, Cell& cell) {
  const Op* write = NextOf(list)->made_by("TensorListSetItem");
  if (write == nullptr || write->inputs[0] != list) return std::nullopt;
  const std::optional<Progression> index = ProgressionOf(write->inputs[1], loop);
  if (!index || index->start != 0 || (index->step != 0 && index->step != 1)) return std::nullopt;
  const TensorList* room = RoomFor(loop.inputs[list->index], index->step == 1 ? turns : 1, write->inputs[2]->shape);
  if (room == nullptr) return std::nullopt;
  return Outcome{cell.Want(write->inputs[2]), index->step == 1, true, 0, room->element_shape};
}

std::optional<Outcome> OutcomeOf(const Value* output, const Op& loop, int64_t turns, Cell& cell) {
  const Value* last = loop.body->last->inputs[Op::kFirstCarried + loop.inputs.size() + output->index];
  if (last->argument_of != loop.body) return std::nullopt;
  if (last->type == DT_VARIANT) return OutcomeOfList(last, loop, turns, cell);
  const std::optional<Progression> counter = ProgressionOf(last, loop);
  return counter ? Outcome{.counter = static_cast<int32_t>(counter->start + counter->step * turns)}
                 : Outcome{cell.Want(NextOf(last))};
}

// Those who only stack the list get the tensor itself.
void ReplaceList(Rewriter& rewriter, Op* loop, Value* list, Value* items, const Shape& element_shape) {
  for (const Use use : std::vector(list->uses)) {
    if (!use.op->is("TensorListStack") || use.op->output()->shape != items->shape || use.op->output()->type != DT_FLOAT)
      continue;
    const int64_t count = use.op->attrs.Int("num_elements");
    if (count < 0 || count == items->shape[0]) rewriter.Forward(use.op, items);
  }
  Value* shape =
      element_shape.unknown_rank() ? rewriter.Constant(Tensor(-1)) : rewriter.Ints(element_shape.dim_sizes());
  Program::ReplaceUses(
      list, rewriter.AddOp(loop, "TensorListFromTensor", {items, shape}, {{"element_dtype", DT_FLOAT}}, {DT_VARIANT})
                ->output());
}

void Fuse(Rewriter& rewriter, Op* loop) {
  const int64_t turns = TurnsOf(*loop).value_or(0);
  if (turns == 0 || !IsStraight(*loop)) return;
  // A cell is worked out by recursion from op to op. Those of real models have a few dozen.
  constexpr int kMostOps = 256;
  int ops = 0;
  for (const Op* op = loop->body->first; op != nullptr; op = op->next) ++ops;
  if (ops > kMostOps) return;
  Cell cell(rewriter, *loop, turns);
  std::vector<Outcome> outcomes;
  for (const Value* output : loop->outputs) {
    const std::optional<Outcome> outcome = OutcomeOf(output, *loop, turns, cell);
    if (!outcome) return;
    outcomes.push_back(*outcome);
  }
  if (!cell.Plan()) return;
  RecurrencePlan& plan = cell.plan();
  if (static_cast<double>(turns) * static_cast<double>(plan.rows * (plan.results[0].width + 64)) > kMostElements)
    return;

  const auto output_of = [&](const Outcome& outcome) -> int& {
    return outcome.stacked ? plan.results[outcome.result].all_output : plan.results[outcome.result].last_output;
  };
  int outputs = 0;
  for (const Outcome& outcome : outcomes) {
    if (outcome.result >= 0 && output_of(outcome) < 0) output_of(outcome) = outputs++;
  }
  std::vector<Value*> inputs = cell.inputs();
  for (Value*& input : inputs) input = AsFloats(rewriter, loop, input);
  Op* fused = rewriter.AddOp(loop, kRecurrence, inputs, {{std::string(kPlanAttr), OpaqueAttr(std::vector{plan})}},
                             std::vector<DataType>(outputs, DT_FLOAT));
  for (const Op* op = loop->body->first; op != nullptr; op = op->next) {
    if (op->is_pure()) fused->fused_nodes.push_back(op->name);
  }
  for (size_t i = 0; i < outcomes.size(); ++i) {
    const Outcome& outcome = outcomes[i];
    Value* value =
        outcome.result >= 0 ? fused->outputs[output_of(outcome)] : rewriter.Constant(Tensor(outcome.counter));
    if (!outcome.as_list) {
      Program::ReplaceUses(loop->outputs[i], value);
      continue;
    }
    if (!outcome.stacked) value = rewriter.Add(loop, "Reshape", {value, rewriter.Ints({1, plan.rows, -1})});
    ReplaceList(rewriter, loop, loop->outputs[i], value, outcome.element_shape);
  }
  rewriter.program().Erase(loop);
}

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region != nullptr && op->kind == Op::Kind::kLoop) Fuse(rewriter, op);
  }
}

// By its name, after lift_from_loops.
const Pass kPass("run_loops_whole", Stage::kLoops, Run);

}  // namespace
}  // namespace runnel::ir
