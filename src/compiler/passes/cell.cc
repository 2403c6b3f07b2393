#include "compiler/passes/cell.h"

#include <algorithm>

#include "compiler/passes/loops.h"
#include "compiler/passes/views.h"

namespace runnel::ir {
namespace {

using Kind = RecurrencePlan::Place::Kind;

int64_t WidthOf(const Value* value) { return value->shape.rank() == 0 ? 1 : value->shape[-1]; }

}  // namespace

Cell::Cell(Rewriter& rewriter, const Op& loop, int64_t turns) : rewriter_(rewriter), loop_(loop) {
  plan_.turns = turns;
}

int Cell::InputOf(Value* value) {
  if (std::ranges::count(inputs_, value) == 0) inputs_.push_back(value);
  return static_cast<int>(std::ranges::find(inputs_, value) - inputs_.begin());
}

bool Cell::IsMatrix(const Value* value) const {
  return IsFixedFloats(value) && value->shape.rank() == 2 && value->shape[0] == plan_.rows;
}

int Cell::Want(Value* value) {
  if (const auto found = std::ranges::find(results_, value); found != results_.end())
    return static_cast<int>(found - results_.begin());
  if (results_.empty() && value->shape.rank() == 2) plan_.rows = value->shape[0];
  possible_ = possible_ && IsMatrix(value);
  results_.push_back(value);
  plan_.results.push_back({WidthOf(value)});
  return static_cast<int>(results_.size()) - 1;
}

// Follows `width` columns back through slices and concatenations.
Cell::Columns Cell::Resolve(Columns columns, int64_t width) const {
  if (IsDefinedOutside(*columns.value, *loop_.body) || !IsMatrix(columns.value)) return columns;
  if (const std::optional<Viewed> source = SourceOf(columns.value); source && IsMatrix(source->value)) {
    const View& view = source->view;
    if (view.sizes == columns.value->shape.dim_sizes() && view.strides == Dims{WidthOf(source->value), 1}) {
      return Resolve({source->value, columns.first + view.offset}, width);
    }
  }
  int64_t first = columns.first;
  for (Value* part : JoinedParts(columns.value->producer)) {
    if (first >= 0 && first + width <= WidthOf(part)) return Resolve({part, first}, width);
    first -= WidthOf(part);
  }
  return columns;
}

bool Cell::IsInMemory(const Value* value) const {
  return value->argument_of == loop_.body || value->made_by(kItem) != nullptr || IsDefinedOutside(*value, *loop_.body);
}

Cell::Place Cell::PlaceOf(Columns columns) {
  Value* value = columns.value;
  const Shape& shape = value->shape;
  possible_ = possible_ && shape.num_elements() > 0 && shape.rank() <= 2;
  if (!possible_) return {};
  Place place{.offset = columns.first, .row_stride = shape.rank() == 2 && shape[0] > 1 ? shape[1] : 0};
  if (value->argument_of == loop_.body) {
    place.kind = Kind::kState;
    place.index = Want(NextOf(value));
    place.initial = InputOf(loop_.inputs[value->index]);
    possible_ = possible_ && IsMatrix(value);
  } else if (!IsInMemory(value)) {
    place.kind = Kind::kResult;
    place.index = Want(value);
  } else if (IsDefinedOutside(*value, *loop_.body)) {
    place.index = InputOf(value);
    possible_ = IsReadyBefore(value, loop_);
  } else {
    Value* items = value->producer->inputs[0];
    const Progression index = ProgressionOf(value->producer->inputs[1], loop_).value_or(Progression{-1, 0});
    const auto [low, high] = std::minmax({index.start, index.start + index.step * (plan_.turns - 1)});
    place.index = InputOf(items);
    place.offset += index.start * shape.num_elements();
    place.turn_stride = index.step * shape.num_elements();
    possible_ = IsReadyBefore(items, loop_) && low >= 0 && high < items->shape[0];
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

int Cell::NewOperand(const Place& place) {
  plan_.phases.back().operands.push_back(place);
  return writer_.NewView();
}

int Cell::Lower(Columns columns) {
  const int64_t width = plan_.phases.back().width;
  const bool repeats = WidthOf(columns.value) == 1 && width > 1;
  // A single column is broadcast, also to a slice that is itself one column wide.
  columns = Resolve({columns.value, WidthOf(columns.value) == 1 ? 0 : columns.first}, repeats ? 1 : width);
  if (const auto known = lowered_.find(columns); known != lowered_.end() && !repeats) return known->second;
  possible_ = possible_ && writer_.fits();
  if (!possible_) return 0;
  Value* value = columns.value;
  int operand = 0;
  if (IsInMemory(value) || (std::ranges::count(results_, value) > 0 && levels_.at(value) < level_)) {
    Place place = PlaceOf(columns);
    place.repeats = repeats;
    operand = NewOperand(place);
  } else if (!repeats && IsMatrix(value) && IsPlainProduct(*value->producer)) {
    operand = LowerProduct(*value->producer, columns.first);
  } else if ((!repeats || WidthOf(value) == 1) && IsMatrix(value) && HasElementSteps(*value->producer)) {
    operand = writer_.Write(*value->producer, rewriter_, [&](Value* input) { return Lower({input, columns.first}); });
  } else {
    possible_ = false;
  }
  if (!repeats) lowered_[columns] = operand;
  return operand;
}

int Cell::LowerProduct(const Op& product, int64_t column) {
  std::vector<RecurrencePlan::Product>& products = plan_.phases.back().products;
  const std::vector<Value*> parts = LeftParts(product);
  int sum = 0;
  int64_t row = 0;
  for (size_t i = 0; i < parts.size(); row += WidthOf(parts[i++])) {
    const auto [entry, fresh] = products_.try_emplace({&product, i}, static_cast<int>(products.size()));
    const int64_t depth = WidthOf(parts[i]);
    if (fresh) products.push_back({PlaceOf(Resolve({parts[i], 0}, depth)), depth, InputOf(product.inputs[1]), row});
    std::vector<int64_t>& slices = products[entry->second].columns;
    const int term = NewOperand({.kind = Kind::kProduct, .index = entry->second, .offset = std::ssize(slices)});
    slices.push_back(column);
    sum = i == 0 ? term : writer_.Write(simd::Binary::kAdd, sum, term);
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
    writer_ = {};
    lowered_.clear();
    products_.clear();
    std::vector<int> outputs;
    for (const int result : results) {
      const int operand = Lower({results_[result], 0});
      outputs.push_back(StepWriter::IsView(operand) || std::ranges::count(outputs, operand) > 0 ? writer_.Copy(operand)
                                                                                                : operand);
    }
    possible_ = possible_ && writer_.fits();
    plan_.phases.back().steps = writer_.Finish({plan_.rows, key.second}, outputs);
  }
  return possible_ && !phases.empty();
}

}  // namespace runnel::ir
