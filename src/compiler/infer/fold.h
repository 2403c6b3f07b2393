#pragma once

// Constant folding. A session's plans share what is folded, and nothing is kept of the steps in between but their
// names, by which a later compilation finds the end of a chain without computing it again.

#include <memory>
#include <unordered_set>
#include <vector>

#include "compiler/ir/program.h"

namespace runnel::ir {

// Makes constants of the outputs of a pure op whose inputs are all constants, unless they would be too large to keep.
// Throws if its kernel does. Inputs and outputs may be stand-ins (ops/stored_weight.h).
void Fold(Op& op, bool may_never_run, KernelEnvironment& environment);

// Gives the op's inputs their elements in place of stand-ins, unless it is folded or is a contraction. So of a constant
// that an op uses, a pass must expect a stand-in only there.
void ReplaceStandIns(Op& op);

// Goes with one walk through the ops outside loops, and frees each large result of folding once all its users have been
// folded. Such a value is absent: it is still a constant, but has no elements.
class Intermediates {
 public:
  explicit Intermediates(KernelEnvironment& environment) : environment_(environment) {}

  // Calls `infer` with the op's inputs present, unless its results are known from an earlier compilation.
  void Visit(Op& op, FunctionRef<void()> infer);
  // Erases the folded ops that have absent values, after which nothing uses those.
  void Finish(Program& program);

 private:
  bool Recall(Op& op);
  void MakePresent(Value& wanted);
  void FreeInputs(const Op& op);

  KernelEnvironment& environment_;
  // Results of this walk that are in the weight store, and that it could compute again.
  std::unordered_set<const Value*> stored_;
  std::vector<Op*> folded_;
};

}  // namespace runnel::ir
