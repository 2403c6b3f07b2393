#pragma once

// What the passes on loops ask of them.

#include <optional>

#include "compiler/rewriter.h"

namespace runnel::ir {

const Value* WithoutIdentities(const Value* value);
// What an argument of a loop's body is on the next turn.
Value* NextOf(const Value* argument);
// Whether `value` has been computed whenever the loop starts, and stays as it is.
bool IsReadyBefore(const Value* value, const Op& loop);

// If `value` is an int32 scalar that the loop carries and adds a constant to on every turn, that constant.
std::optional<int64_t> CounterStep(const Value* value, const Op& loop);

// An int32 scalar that is start + step * turn: a counter that starts at a constant, or a constant.
struct Progression {
  int64_t start;
  int64_t step;
};
std::optional<Progression> ProgressionOf(const Value* value, const Op& loop);

// How often the body runs, where only counters that rise to constants decide that.
std::optional<int64_t> TurnsOf(const Op& loop);

}  // namespace runnel::ir
