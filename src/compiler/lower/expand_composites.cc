// Replaces each op that Grappler fused by its parts.

#include "compiler/lower/rewrites.h"
#include "compiler/lower/signatures.h"
#include "ops/composite/composite.h"

namespace runnel::ir {

void ExpandComposites(Program& program) {
  for (Op* op : program.Ops()) {
    Expansion expansion;
    const auto expand = [&] { expansion = Expand(op->type(), op->attrs, static_cast<int>(op->inputs.size())); };
    // One that is malformed stays, and fails if it is run.
    if (!IsComposite(op->type()) || op->keep || !CatchBadInput(expand).ok()) continue;
    std::vector<Value*> values = op->inputs;
    for (const Expansion::Part& part : expansion.parts) {
      std::vector<Value*> inputs;
      for (const int input : part.inputs) inputs.push_back(values[input]);
      const Op* added = program.Insert(
          *op->region, op, {FindOpRecord(part.op), op->name, WithDefaults(part.op, part.attrs), {}, part.output_types},
          inputs, op->guard);
      values.insert(values.end(), added->outputs.begin(), added->outputs.end());
    }
    for (Value* output : op->outputs) Program::ReplaceUses(output, values[expansion.outputs[output->index]]);
    program.Erase(op);
  }
}

}  // namespace runnel::ir
