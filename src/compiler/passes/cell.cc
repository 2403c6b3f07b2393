#include "compiler/passes/cell.h"

#include <algorithm>

#include "compiler/passes/loops.h"
#include "compiler/passes/program_writer.h"

namespace runnel::ir {
namespace {

using Kind = RecurrencePlan::Place::Kind;

int64_t WidthOf(const Value* value) { return value->rank() == 0 ? 1 : value->shape[-1]; }

}  // namespace

int Cell::InputOf(Value* value) {
  if (std::ranges::count(inputs_, value) == 0) inputs_.push_back(value);
  return static_cast<int>(std::ranges::find(inputs_, value) - inputs_.begin());
}

bool Cell::IsMatrix(const Value* value) const {
  return IsFloats(value) && value->rank() == 2 && value->dim(0) == rows_ && WidthOf(value) > 0;
}

int Cell::Want(Value* value) {
  if (const auto found = std::ranges::find(results_, value); found != results_.end())
    return static_cast<int>(found - results_.begin());
  if (results_.empty() && value->rank() == 2) rows_ = value->dim(0);
  possible_ = possible_ && IsMatrix(value);
  results_.push_back(value);
  plan_.widths.push_back(WidthOf(value));
  return static_cast<int>(results_.size()) - 1;
}

// Follows `width` columns back through slices and concatenations.
Cell::Columns Cell::Resolve(Columns columns, int64_t width) const {
  if (IsDefinedOutside(*columns.value, *loop_.body) || !IsMatrix(columns.value)) return columns;
  const Op* op = columns.value->producer;
  if (const auto* slice = columns.value->from<Slice>(); slice != nullptr && IsMatrix(op->inputs[slice->data])) {
    const auto& [begin, count, step] = slice->boxes[columns.value->index];
    if (count == columns.value->dims() && step == Dims{1, 1} && begin[0] == 0 && begin[1].is_constant())
      return Resolve({op->inputs[slice->data], columns.first + begin[1].constant()}, width);
  }
  if (WithoutIdentities(columns.value) != columns.value) return Resolve({op->inputs[0], columns.first}, width);
  int64_t first = columns.first;
  for (Value* part : JoinedParts(columns.value->producer)) {
    if (first >= 0 && first + width <= WidthOf(part)) return Resolve({part, first}, width);
    first -= WidthOf(part);
  }
  return columns;
}

bool Cell::IsInMemory(const Value* value) const {
  return value->argument_of == loop_.body || value->from<Item>() != nullptr || IsDefinedOutside(*value, *loop_.body);
}

Cell::Place Cell::PlaceOf(Columns columns) {
  Value* value = columns.value;
  const bool has_rows = value->rank() == 2 && value->dim(0) != 1;
  possible_ = possible_ && WidthOf(value) > 0 && value->rank() <= 2 && (!has_rows || value->dim(0) == rows_);
  if (!possible_) return {};
  Place place{.offset = columns.first, .row_stride = has_rows ? WidthOf(value) : 0};
  if (value->argument_of == loop_.body) {
    place.kind = Kind::kState;
    place.index = Want(NextOf(value));
    place.initial = InputOf(loop_.inputs[value->index]);
    possible_ = possible_ && IsMatrix(value) && IsReadyBefore(loop_.inputs[value->index], loop_);
  } else if (!IsInMemory(value)) {
    place.kind = Kind::kResult;
    place.index = Want(value);
  } else if (IsDefinedOutside(*value, *loop_.body)) {
    place.index = InputOf(value);
    possible_ = IsReadyBefore(value, loop_);
  } else {
    Value* items = value->producer->inputs[0];
    const std::optional<Progression> index = ProgressionOf(value->producer->inputs[1], loop_);
    possible_ = index && IsReadyBefore(items, loop_);
    if (!possible_) return {};
    place.kind = Kind::kItem;
    place.index = InputOf(items);
    place.first_item = index->start;
    place.item_step = index->step;
  }
  return place;
}

// Also finds the other results that `value` needs: the states that it reads, and the left sides of its products.
int Cell::LevelOf(Value* value) {
  if (const auto known = levels_.find(value); known != levels_.end()) return known->second;
  int level = 0;
  if (value->argument_of == loop_.body) {
    Want(NextOf(value));
  } else if (!IsInMemory(value) && IsPlainProduct(*value->producer)) {
    for (Value* part : LeftParts(*value->producer)) {
      possible_ = possible_ && IsMatrix(part);
      Value* left = Resolve({part, 0}, WidthOf(part)).value;
      level = std::max(level, LevelOf(left) + (IsInMemory(left) ? 0 : 1));
      if (!IsInMemory(left)) Want(left);
    }
  } else if (!IsInMemory(value)) {
    for (Value* input : value->producer->inputs) level = std::max(level, LevelOf(input));
  }
  return levels_[value] = level;
}

Term Cell::NewOperand(const Place& place) {
  plan_.phases.back().operands.push_back(place);
  return Term::Operand(static_cast<int>(plan_.phases.back().operands.size()) - 1);
}

bool Cell::FitsKernel() const {
  const RecurrencePlan::Phase& phase = plan_.phases.back();
  return phase.operands.size() <= MapProgram::kMaxOperands && phase.program.steps.size() <= MapProgram::kMaxSteps;
}

Term Cell::Lower(Columns columns) {
  const int64_t width = plan_.phases.back().width;
  const bool repeats = WidthOf(columns.value) == 1 && width > 1;
  // A single column is broadcast, also to a slice that is itself one column wide.
  columns = Resolve({columns.value, WidthOf(columns.value) == 1 ? 0 : columns.first}, repeats ? 1 : width);
  if (const auto known = lowered_.find(columns); known != lowered_.end() && !repeats) return known->second;
  possible_ = possible_ && FitsKernel();
  if (!possible_) return {};
  Value* value = columns.value;
  Term operand;
  if (IsInMemory(value) || (std::ranges::count(results_, value) > 0 && levels_.at(value) < level_)) {
    Place place = PlaceOf(columns);
    place.repeats = repeats;
    operand = NewOperand(place);
  } else if (!repeats && IsMatrix(value) && IsPlainProduct(*value->producer)) {
    operand = LowerProduct(*value->producer, columns.first);
  } else if ((!repeats || WidthOf(value) == 1) && IsMatrix(value) && value->from<Map>() != nullptr) {
    operand = WriteMap(*value->producer, plan_.phases.back().program,
                       [&](Value* input) { return Lower({input, columns.first}); });
  } else {
    possible_ = false;
  }
  if (!repeats) lowered_[columns] = operand;
  return operand;
}

Term Cell::LowerProduct(const Op& product, int64_t column) {
  std::vector<RecurrencePlan::Product>& products = plan_.phases.back().products;
  const std::vector<Value*> parts = LeftParts(product);
  Term sum;
  int64_t row = 0;
  for (size_t i = 0; i < parts.size(); row += WidthOf(parts[i++])) {
    const auto [entry, fresh] = products_.try_emplace({&product, i}, static_cast<int>(products.size()));
    const int64_t depth = WidthOf(parts[i]);
    if (fresh) products.push_back({PlaceOf(Resolve({parts[i], 0}, depth)), depth, InputOf(product.inputs[1]), row});
    std::vector<int64_t>& slices = products[entry->second].columns;
    const Term term = NewOperand({.kind = Kind::kProduct, .index = entry->second, .offset = std::ssize(slices)});
    slices.push_back(column);
    sum = i == 0 ? term : plan_.phases.back().program.Add({.binary = simd::Binary::kAdd, .a = sum, .b = term});
  }
  return sum;
}

bool Cell::Plan() {
  std::map<std::pair<int, int64_t>, std::vector<int>> phases;
  for (int i = 0; i < std::ssize(results_) && possible_; ++i) {
    const int level = LevelOf(results_[i]);
    phases[{level, WidthOf(results_[i])}].push_back(i);
  }
  for (const auto& [key, results] : phases) {
    if (!possible_) break;
    level_ = key.first;
    plan_.phases.push_back({.width = key.second, .results = results});
    lowered_.clear();
    products_.clear();
    MapProgram& program = plan_.phases.back().program;
    for (const int result : results) {
      Term term = Lower({results_[result], 0});
      if (term.kind != Term::Kind::kStep || std::ranges::count(program.outputs, term.index) > 0)
        term = program.Add({.unary = simd::Unary::kCopy, .a = term});
      program.outputs.push_back(term.index);
    }
    possible_ = possible_ && FitsKernel();
  }
  return possible_ && !phases.empty();
}

}  // namespace runnel::ir
