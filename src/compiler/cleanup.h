#pragma once

// The passes that the pipeline repeats.

#include "compiler/rewriter.h"

namespace runnel::ir {

// Removes ops, carried values and loop results that nothing needs.
void RemoveUnused(Program& program);
// The same, where only the ops for which `is_wanted` holds run for the sake of their effects.
void RemoveUnused(Program& program, FunctionRef<bool(const Op&)> is_wanted);

// Lets a loop's body use directly what the loop would carry round unchanged. Returns whether anything changed.
bool RemoveInvariantArguments(Program& program);

// Infers every fact, and removes the ops whose results are known or that never run. Returns whether that settled a
// branch, after which more may be invariant or constant.
bool FoldConstants(Rewriter& rewriter);

}  // namespace runnel::ir
