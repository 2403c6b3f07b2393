#pragma once

// Works out the RecurrencePlan of a loop's body.

#include <map>
#include <vector>

#include "compiler/passes/element_steps.h"
#include "ops/fused/recurrence.h"

namespace runnel::ir {

// Slices are pushed back through the elementwise ops until they reach a product or something in memory, so each gate
// becomes a range of columns of the weights, however the cell joins and splits its matrices. Nothing is rewritten.
class Cell {
 public:
  // `turns` must be positive.
  Cell(Rewriter& rewriter, const Op& loop, int64_t turns);

  // Has every turn compute `value`, and returns its index among the plan's results.
  int Want(Value* value);
  // Fills in the phases. False if what is wanted needs more than a _Recurrence can do.
  bool Plan();

  RecurrencePlan& plan() { return plan_; }
  // They may be bool.
  const std::vector<Value*>& inputs() const { return inputs_; }

 private:
  using Place = RecurrencePlan::Place;
  // A value, from this column on.
  struct Columns {
    Value* value;
    int64_t first;
    auto operator<=>(const Columns&) const = default;
  };

  int InputOf(Value* value);
  bool IsMatrix(const Value* value) const;
  Columns Resolve(Columns columns, int64_t width) const;
  bool IsInMemory(const Value* value) const;
  Place PlaceOf(Columns columns);

  int LevelOf(Value* value);
  int Lower(Columns columns);
  int LowerProduct(const Op& product, int64_t column);
  int NewOperand(const Place& place);

  Rewriter& rewriter_;
  const Op& loop_;
  RecurrencePlan plan_;
  bool possible_ = true;
  std::vector<Value*> inputs_;
  std::vector<Value*> results_;
  std::map<const Value*, int> levels_;  // How many products lie one after the other before a value, within a turn.

  // Of the phase that is being planned.
  int level_ = 0;
  StepWriter writer_;
  std::map<Columns, int> lowered_;
  std::map<std::pair<const Op*, size_t>, int> products_;
};

}  // namespace runnel::ir
