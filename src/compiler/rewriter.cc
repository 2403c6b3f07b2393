#include "compiler/rewriter.h"

#include <algorithm>

namespace runnel::ir {

std::vector<Value*> Rewriter::Add(Op* at, const OpRecord& record, Span<Value* const> inputs, Attrs attrs,
                                  std::vector<DataType> output_types) {
  Op* added = program_.Insert(*at->region, at, {&record, at->name, std::move(attrs), {}, std::move(output_types)},
                              inputs, at->guard);
  inference_.Infer(*added, true);
  added->may_refuse = false;
  if (std::ranges::all_of(added->outputs, &Value::is_constant)) program_.Erase(added);
  return added->outputs;
}

std::vector<Value*> Rewriter::AddLike(Op* at, const Op& like, Span<Value* const> inputs) {
  std::vector<Value*> outputs = Add(at, *like.record, inputs, like.attrs, like.output_types);
  if (Op* added = outputs[0]->producer) {
    added->name = like.name;
    added->fused_nodes = like.fused_nodes;
  }
  return outputs;
}

Op* Rewriter::AddFused(Op* at, const OpRecord& record, Span<Value* const> inputs, Attrs attrs,
                       const std::vector<Extents>& results) {
  static const auto& fused = *new std::shared_ptr<const Core>(std::make_shared<const Core>(Fused()));
  Op* added =
      program_.Insert(*at->region, at, {&record, at->name, std::move(attrs), {}, std::vector(results.size(), DT_FLOAT)},
                      inputs, at->guard);
  added->core = fused;
  for (Value* output : added->outputs) output->set_dims(results[output->index]);
  return added;
}

void Rewriter::Credit(Op* fused, Span<Op* const> parts) {
  if (fused == nullptr) return;
  std::vector<std::string>& names = fused->fused_nodes;
  for (const Op* part : parts) {
    if (part->name != fused->name && (names.empty() || names.back() != part->name)) names.push_back(part->name);
    names.insert(names.end(), part->fused_nodes.begin(), part->fused_nodes.end());
  }
}

void Rewriter::Replace(Op* root, Span<Value* const> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == nullptr) continue;
    Program::ReplaceUses(root->outputs[i], values[i]);
    if (root->keep && values[i]->producer != nullptr) values[i]->producer->keep = true;
  }
  const std::vector<Value*> old_inputs = root->inputs;
  program_.Erase(root);
  for (const Value* input : old_inputs) EraseIfUnused(input->producer);
}

void Rewriter::EraseIfUnused(Op* op) {
  const auto can_go = [](const Op* candidate) {
    return candidate != nullptr && candidate->region != nullptr && candidate->is_pure() && !candidate->keep &&
           !candidate->may_refuse &&
           std::ranges::all_of(candidate->outputs, [](const Value* output) { return output->uses.empty(); });
  };
  if (!can_go(op)) return;
  for (std::vector<Op*> pending = {op}; !pending.empty();) {
    op = pending.back();
    pending.pop_back();
    if (!can_go(op)) continue;
    for (const Value* input : op->inputs) pending.push_back(input->producer);
    program_.Erase(op);
  }
}

}  // namespace runnel::ir
