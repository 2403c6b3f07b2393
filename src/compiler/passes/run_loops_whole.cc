// Makes one _Recurrence of a counted loop that carries only matrices, and lists that it fills with them.
//
//   loop { h = Tanh(y[i] + h U);  list[i] = h };  Stack(list)  ->  _Recurrence(y, h, U)

#include <algorithm>

#include "compiler/passes/cell.h"
#include "compiler/passes/loops.h"
#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

// A cell is worked out by recursion from op to op. Those of real models have a few dozen.
constexpr int kMostOps = 256;

// Whether every op runs in every iteration, and none has an effect.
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

bool IsAccess(const Op* op, ListAccess::Kind kind) {
  return op != nullptr && op->as<ListAccess>() != nullptr && op->as<ListAccess>()->kind == kind;
}

class WholeLoop {
 public:
  WholeLoop(Rewriter& rewriter, Op* loop, const Size& iterations)
      : rewriter_(rewriter), loop_(loop), iterations_(iterations), cell_(*loop) {}

  void Fuse() {
    if (!std::ranges::all_of(loop_->outputs, [&](const Value* output) { return AddOutcome(output); })) return;
    if (!cell_.Plan() || !rewriter_.symbols().IsAvailable(cell_.rows(), *loop_)) return;
    const RecurrencePlan& plan = cell_.plan();
    Builder b(rewriter_, loop_);
    std::vector<Value*> inputs = cell_.inputs();
    inputs[0] = b.Sizes({iterations_, cell_.rows()});
    std::vector<Extents> shapes;
    for (const RecurrencePlan::Output& output : plan.outputs) {
      shapes.push_back({cell_.rows(), plan.widths[output.result]});
      if (output.is_stacked) shapes.back().insert(shapes.back().begin(), iterations_);
    }
    Op* fused = rewriter_.AddFused(loop_, kRecurrenceRecord, inputs, CoreAttrs(RecurrenceOp{{plan}}), shapes);
    for (const Op* op = loop_->body->first; op != nullptr; op = op->next) {
      if (op->is_pure()) fused->fused_nodes.push_back(op->name);
    }
    for (Value* output : loop_->outputs) {
      const Outcome& outcome = outcomes_[output->index];
      Value* value = outcome.output >= 0 ? fused->outputs[outcome.output] : b.Sizes({outcome.counter}, DT_INT32, {});
      if (outcome.list != nullptr) {
        ReplaceList(output, value->rank() == 3 ? value : b.Reshaped(value, {1, value->dim(0), value->dim(1)}),
                    *outcome.list);
      } else {
        Program::ReplaceUses(output, value);
      }
    }
    rewriter_.program().Erase(loop_);
  }

 private:
  // What one of the loop's outputs is made from.
  struct Outcome {
    int output = -1;
    Size counter;                     // Where there is no output.
    const ListFacts* list = nullptr;  // If it is a list, what that started as.
  };

  int OutputOf(const RecurrencePlan::Output& wanted) {
    std::vector<RecurrencePlan::Output>& outputs = cell_.plan().outputs;
    if (std::ranges::count(outputs, wanted) == 0) outputs.push_back(wanted);
    return static_cast<int>(std::ranges::find(outputs, wanted) - outputs.begin());
  }

  bool AddOutcome(const Value* output) {
    const Value* last = loop_->body->last->inputs[Op::kFirstCarried + loop_->inputs.size() + output->index];
    if (last->argument_of != loop_->body) return false;
    if (last->type == DT_VARIANT) return AddList(last);
    if (const std::optional<Progression> counter = ProgressionOf(last, *loop_)) {
      outcomes_.push_back({.counter = iterations_ * counter->step + counter->start});
      return true;
    }
    Value* initial = loop_->inputs[last->index];
    if (!SameDims(*initial, *NextOf(last)) || !IsReadyBefore(initial, *loop_)) return false;
    outcomes_.push_back({OutputOf({cell_.Want(NextOf(last)), false, cell_.InputOf(initial)})});
    return true;
  }

  // For a list that starts without items, of which the loop sets each in turn, or the only one again and again.
  bool AddList(const Value* list) {
    const Op* write = NextOf(list)->producer;
    const ListFacts* start = loop_->inputs[list->index]->list.get();
    if (!IsAccess(write, ListAccess::Kind::kSetItem) || write->inputs[0] != list || start == nullptr ||
        !start->length || !start->declared || start->item)
      return false;
    const std::optional<Progression> index = ProgressionOf(write->inputs[1], *loop_);
    if (!index || index->start != 0 || (index->step != 0 && index->step != 1) ||
        rewriter_.symbols().IsEqual(*start->length, index->step == 1 ? iterations_ : 1) != true)
      return false;
    outcomes_.push_back({.output = OutputOf({cell_.Want(write->inputs[2]), index->step == 1}), .list = start});
    return true;
  }

  // Those who only stack the list get the tensor itself.
  void ReplaceList(Value* list, Value* items, const ListFacts& start) {
    for (const Use use : std::vector(list->uses)) {
      if (IsAccess(use.op, ListAccess::Kind::kStack) && SameDims(*use.op->output(), *items))
        rewriter_.Forward(use.op, items);
    }
    if (!list->uses.empty()) Program::ReplaceUses(list, Builder(rewriter_, loop_).ListOf(items, *start.declared));
  }

  Rewriter& rewriter_;
  Op* const loop_;
  const Size iterations_;
  Cell cell_;
  std::vector<Outcome> outcomes_;
};

}  // namespace

void RunLoopsWhole(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region == nullptr || op->kind != Op::Kind::kLoop || !IsStraight(*op)) continue;
    if (const std::optional<Size> iterations = IterationsOf(*op, rewriter.symbols()))
      WholeLoop(rewriter, op, *iterations).Fuse();
  }
}

}  // namespace runnel::ir
