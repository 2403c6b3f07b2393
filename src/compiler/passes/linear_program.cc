#include "compiler/passes/linear_program.h"

#include <algorithm>
#include <utility>

namespace runnel::ir {
namespace {

bool Commutes(const MapStep& step) {
  using enum simd::Binary;
  return step.binary == kAdd || step.binary == kMul || step.binary == kMaximum || step.binary == kMinimum;
}

}  // namespace

bool LinearProgram::Takes(const Op& op, int input) {
  const Map* map = op.as<Map>();
  if (map == nullptr) return false;
  const auto is_outside = [&](const Term& term) {
    return term.kind != Term::Kind::kStep && term != Term::Operand(input);
  };
  Term running = Term::Operand(input);
  for (const MapStep& step : map->program.steps) {
    const bool is_first = step.a == running && is_outside(step.b);
    const bool is_second = step.b == running && is_outside(step.a) && (Commutes(step) || step.selects());
    if (!is_first && !is_second) return false;
    running = Term::Step(static_cast<int>(&step - map->program.steps.data()));
  }
  return true;
}

void LinearProgram::Append(const Op& op, int input) {
  for (MapStep step : op.as<Map>()->program.steps) {
    const auto is_running = [&](const Term& term) {
      return term.kind == Term::Kind::kStep || term == Term::Operand(input);
    };
    if (is_running(step.b) && !step.selects()) std::swap(step.a, step.b);
    for (Term* term : {&step.a, &step.b, &step.mask}) {
      if (is_running(*term)) {
        *term = program.last();
      } else if (term->is_operand() && NumberOf(op.inputs[term->index])) {
        *term = Term::Number(*NumberOf(op.inputs[term->index]));
      } else if (term->is_operand()) {
        operands.push_back({op.inputs[term->index], &op});
        *term = Term::Operand(first_operand_ + static_cast<int>(operands.size()) - 1);
      }
    }
    program.Add(step);
  }
}

}  // namespace runnel::ir
