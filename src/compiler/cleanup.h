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

// Infers every fact, removes the ops whose results are known or that never run, and has integers that follow from sizes
// computed from those alone. Returns whether that settled a branch, after which the facts must be inferred again.
bool FoldConstants(Rewriter& rewriter);

// The same after a change that facts may depend on. It leaves them up to date.
inline void FoldAgain(Rewriter& rewriter) {
  if (FoldConstants(rewriter)) rewriter.inference().InferAll(rewriter.program());
}

// Computes only once what several ops compute alike. Ops that are the roots of symbols are merged only `with_roots`.
// Returns whether any of those was, after which the facts must be inferred again.
bool MergeCommonOps(Program& program, bool with_roots);

}  // namespace runnel::ir
