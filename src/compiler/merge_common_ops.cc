// Common subexpression elimination.

#include <algorithm>
#include <unordered_map>

#include "compiler/cleanup.h"

namespace runnel::ir {
namespace {

void AppendNumber(int64_t number, std::string& key) {
  key.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

std::string KeyOf(const Op& op) {
  std::string key;
  AppendNumber(reinterpret_cast<intptr_t>(op.record), key);
  AppendNumber(reinterpret_cast<intptr_t>(op.region), key);
  AppendNumber(reinterpret_cast<intptr_t>(op.guard), key);
  AppendNumber(std::ssize(op.inputs), key);
  for (const Value* input : op.inputs) {
    AppendNumber(input->is_constant() ? -1 : input->id, key);
    if (input->is_constant()) AppendTensorKey(*input->constant, key);
  }
  AppendKey(op, key);
  return key;
}

}  // namespace

bool MergeCommonOps(Program& program, bool with_roots) {
  std::unordered_map<std::string, Op*> seen;
  bool merged_root = false;
  for (Op* op : program.Ops()) {
    if (!op->is_pure() || op->outputs.empty() || std::ranges::any_of(op->inputs, &Value::aliases_variable)) continue;
    const auto is_open = [](const Value* output) { return !output->shape.IsFullyDefined(); };
    const bool may_be_root = op->core == nullptr && std::ranges::any_of(op->outputs, is_open);
    if ((may_be_root && !with_roots) || op->as<Fused>() != nullptr) continue;
    const auto [entry, fresh] = seen.try_emplace(KeyOf(*op), op);
    if (fresh) continue;
    Op* first = entry->second;
    for (size_t i = 0; i < op->outputs.size(); ++i) Program::ReplaceUses(op->outputs[i], first->outputs[i]);
    first->keep = first->keep || op->keep;
    merged_root = merged_root || may_be_root;
    program.Erase(op);
  }
  return merged_root;
}

}  // namespace runnel::ir
