#pragma once

#include <vector>

#include "compiler/matching.h"

namespace runnel::ir {

// Appends the steps of a Map op to `program`, and returns its result. Constants of one element become numbers, and
// `term_of` gives the other inputs.
inline Term WriteMap(const Op& op, MapProgram& program, FunctionRef<Term(Value*)> term_of) {
  std::vector<Term> results;
  for (MapStep step : op.as<Map>()->program.steps) {
    for (Term* term : {&step.a, &step.b, &step.mask}) {
      if (term->kind == Term::Kind::kStep) {
        *term = results[term->index];
      } else if (term->is_operand()) {
        const std::optional<float> number = NumberOf(op.inputs[term->index]);
        *term = number ? Term::Number(*number) : term_of(op.inputs[term->index]);
      }
    }
    results.push_back(program.Add(step));
  }
  return results.back();
}

}  // namespace runnel::ir
