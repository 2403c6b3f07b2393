#pragma once

#include <vector>

#include "compiler/infer/inference.h"
#include "compiler/matching.h"

namespace runnel::ir {

// What a pass edits a program with. A new op takes its place, name and guard from an existing one, and has its facts
// inferred at once; Builder makes the usual ones. Ops that lose their last use need not be erased.
//
// A pass may compute a pure op later than it stood where CanWaitFor says so, and earlier only out of a loop.
class Rewriter {
 public:
  Rewriter(Program& program, Inference& inference) : program_(program), inference_(inference) {}

  Program& program() { return program_; }
  Inference& inference() { return inference_; }
  Symbols& symbols() { return inference_.symbols; }

  Value* Constant(Tensor tensor) { return program_.Constant(std::move(tensor)); }
  // Adds an op just before `at`. If all its inputs are constants so are its outputs, and every plan of the session gets
  // the same tensors: derive weights this way. The op is then gone again.
  std::vector<Value*> Add(Op* at, const OpRecord& record, Span<Value* const> inputs, Attrs attrs,
                          std::vector<DataType> output_types);
  // The same op as `like` on other inputs.
  std::vector<Value*> AddLike(Op* at, const Op& like, Span<Value* const> inputs);
  // Adds the end product of a pass, which gives floats of these dimensions.
  Op* AddFused(Op* at, const OpRecord& record, Span<Value* const> inputs, Attrs attrs,
               const std::vector<Extents>& results);

  // Notes for profiles that `fused`, which may be null, does the work of these ops too.
  static void Credit(Op* fused, Span<Op* const> parts);
  // Erases `root`, whose outputs are always equal to these values. Those that nothing uses may be null or missing.
  void Replace(Op* root, Span<Value* const> values);
  void Forward(Op* root, Value* value) { Replace(root, {value}); }
  // Erases a pure op that nothing uses, and likewise the ops that fed it.
  void EraseIfUnused(Op* op);

 private:
  Program& program_;
  Inference& inference_;
};

}  // namespace runnel::ir
