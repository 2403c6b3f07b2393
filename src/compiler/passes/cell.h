#pragma once

// Works out the RecurrencePlan of a loop's body.

#include <map>
#include <vector>

#include "compiler/rewriter.h"
#include "ops/core/recurrence.h"

namespace runnel::ir {

// Slices are pushed back through the elementwise ops until they reach a product or something in memory, so each gate
// becomes a range of columns of the weights, however the cell joins and splits its matrices. Nothing is rewritten.
class Cell {
 public:
  explicit Cell(const Op& loop) : loop_(loop) {}

  // Has every iteration compute `value`, and returns its index among the plan's results.
  int Want(Value* value);
  // Fills in the phases. False if what is wanted needs more than a _Recurrence can do.
  bool Plan();

  RecurrencePlan& plan() { return plan_; }
  const Size& rows() const { return rows_; }
  // The index of a value from outside among the plan's inputs.
  int InputOf(Value* value);
  // The first, for the sizes, is null.
  const std::vector<Value*>& inputs() const { return inputs_; }

 private:
  using Place = RecurrencePlan::Place;
  // A value, from this column on.
  struct Columns {
    Value* value;
    int64_t first;
    auto operator<=>(const Columns&) const = default;
  };

  bool IsMatrix(const Value* value) const;
  Columns Resolve(Columns columns, int64_t width) const;
  bool IsInMemory(const Value* value) const;
  Place PlaceOf(Columns columns);

  int LevelOf(Value* value);
  Term Lower(Columns columns);
  Term LowerProduct(const Op& product, int64_t column);
  Term NewOperand(const Place& place);
  bool FitsKernel() const;

  const Op& loop_;
  RecurrencePlan plan_;
  Size rows_;
  bool possible_ = true;
  std::vector<Value*> inputs_ = {nullptr};
  std::vector<Value*> results_;
  std::map<const Value*, int>
      levels_;  // How many products lie one after the other before a value, within an iteration.

  // Of the phase that is being planned.
  int level_ = 0;
  std::map<Columns, Term> lowered_;
  std::map<std::pair<const Op*, size_t>, int> products_;
};

}  // namespace runnel::ir
