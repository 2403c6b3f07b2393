#pragma once

// An op's own shape rule, run on what is known of its inputs.

#include <optional>

#include "compiler/ir/symbols.h"

namespace runnel::ir {

// Sets the `shape` of each output. Throws if the rule does.
void RunShapeRule(Op& op);

// How the rule gives one dimension of an output from the feeds' shapes, if it does for the example. This is what lets
// the sizes after an op without a symbolic rule be compared with others.
std::optional<SizeConditions::Formula> FormulaOf(const Op& op, int output, int axis, const Symbols& symbols);

}  // namespace runnel::ir
