// Checks that a program is well formed.

#include "compiler/ir/program.h"

namespace runnel::ir {
namespace {

void Expect(bool holds, const Op& op, const char* fault) {
  if (!holds) Fail(StatusCode::kInternal, "malformed program at '{}' ({}): {}", op.name, op.type(), fault);
}

void VerifyOperand(const Op& op, int input, const Value& value, const std::vector<bool>& visible) {
  const bool free_standing = value.producer == nullptr && (value.is_constant() || value.never);
  Expect(visible[value.id] || free_standing, op, "it uses a value that is not defined before it");
  const size_t position = op.use_positions[input + 1];
  Expect(position < value.uses.size() && value.uses[position].op == &op && value.uses[position].input == input, op,
         "a value does not list it among its uses");
  Expect(value.type == (input == Use::kGuard ? DT_BOOL : RuntimeType(op.input_types[input])), op,
         "an input has the wrong type");
}

void VerifyRegion(const Region& region, std::vector<bool>& visible) {
  for (const Value* argument : region.arguments) visible[argument->id] = true;
  for (const Op* op = region.first; op != nullptr; op = op->next) {
    Expect(op->region == &region, *op, "it is in the wrong region");
    Expect(op->inputs.size() == op->input_types.size() && op->outputs.size() == op->output_types.size(), *op,
           "its types do not match its values");
    const Op::Kind end = region.loop != nullptr ? Op::Kind::kRepeat : Op::Kind::kReturn;
    Expect((op->kind == end) == (op == region.last), *op, "a region must end in its terminator");
    if (op->guard != nullptr) VerifyOperand(*op, Use::kGuard, *op->guard, visible);
    for (int i = 0; i < std::ssize(op->inputs); ++i) VerifyOperand(*op, i, *op->inputs[i], visible);
    if (op->body != nullptr) {
      Expect(op->body->arguments.size() == op->inputs.size() &&
                 op->body->last->inputs.size() == Op::kFirstCarried + op->inputs.size() + op->outputs.size(),
             *op, "its body carries other values");
      VerifyRegion(*op->body, visible);
    }
    for (int i = 0; i < std::ssize(op->outputs); ++i) {
      const Value& output = *op->outputs[i];
      Expect(output.producer == op && output.index == i && output.type == RuntimeType(op->output_types[i]), *op,
             "an output is not its own");
      Expect(
          output.shape.unknown_rank() || output.shape.IsFullyDefined() || std::ssize(output.open_dims) == output.rank(),
          *op, "an open dimension has no size");
      visible[output.id] = true;
    }
  }
  for (const Value* argument : region.arguments) visible[argument->id] = false;
  for (const Op* op = region.first; op != nullptr; op = op->next) {
    for (const Value* output : op->outputs) visible[output->id] = false;
  }
}

}  // namespace

void Verify(const Program& program) {
  std::vector<bool> visible(program.value_count());
  VerifyRegion(program.body(), visible);
}

}  // namespace runnel::ir
