#pragma once

// The passes, each in the file of its name. pipeline.cc has their order.

#include "compiler/lower/builder.h"
#include "compiler/rewriter.h"

namespace runnel::ir {

void AdvanceStrides(Rewriter& rewriter);
void FindActivations(Rewriter& rewriter);
void FlattenProducts(Rewriter& rewriter);
void FoldPadding(Rewriter& rewriter);
void FuseAttention(Rewriter& rewriter);
void FuseBottlenecks(Rewriter& rewriter);
void FuseConvInputs(Rewriter& rewriter);
void FuseElementwise(Rewriter& rewriter);
void FuseEpilogues(Rewriter& rewriter);
void FuseRowNorm(Rewriter& rewriter);
void LiftFromLoops(Rewriter& rewriter);
void LiftFromUnrolled(Rewriter& rewriter);
void MergeProducts(Rewriter& rewriter);
void PairRecurrences(Rewriter& rewriter);
void RunLoopsWhole(Rewriter& rewriter);
void Simplify(Rewriter& rewriter);

// Part of Simplify. Returns whether it replaced the op.
bool SinkTransposes(Rewriter& rewriter, Op* op);

// Calls visit(op, core) for each op that is a T, in order, unless an earlier call has erased it.
template <class T, class Visit>
void ForEach(Rewriter& rewriter, const Visit& visit) {
  for (Op* op : rewriter.program().Ops()) {
    if (const T* core = op->region != nullptr ? op->as<T>() : nullptr) visit(op, *core);
  }
}

}  // namespace runnel::ir
