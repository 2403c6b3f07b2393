// Replaces each op that Grappler fused by its parts, which the other passes know.

#include "compiler/pass.h"
#include "ops/composite/composite.h"

namespace runnel::ir {
namespace {

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    Expansion expansion;
    const auto expand = [&] { expansion = Expand(op->type(), op->attrs, static_cast<int>(op->inputs.size())); };
    // One that is malformed stays, and fails if it is run.
    if (!IsComposite(op->type()) || op->keep || !CatchBadInput(expand).ok()) continue;
    std::vector<Value*> values = op->inputs;
    for (const Expansion::Part& part : expansion.parts) {
      std::vector<Value*> inputs;
      for (const int input : part.inputs) inputs.push_back(values[input]);
      const Op* added = rewriter.AddOp(op, part.op, inputs, part.attrs, part.output_types);
      values.insert(values.end(), added->outputs.begin(), added->outputs.end());
    }
    for (Value* output : op->outputs) Program::ReplaceUses(output, values[expansion.outputs[output->index]]);
    rewriter.program().Erase(op);
  }
}

const Pass kPass("absorb_composites", Stage::kSimplify, Run);

}  // namespace
}  // namespace runnel::ir
