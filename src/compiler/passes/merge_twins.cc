// Computes only once what several ops compute alike.

#include <algorithm>
#include <unordered_map>

#include "compiler/pass.h"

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
  op.attrs.AppendKey(key);
  return key;
}

void Run(Rewriter& rewriter) {
  std::unordered_map<std::string, Op*> seen;
  for (Op* op : rewriter.program().Ops()) {
    if (!op->is_pure() || op->outputs.empty() || std::ranges::any_of(op->inputs, AliasesVariable)) continue;
    const auto [entry, fresh] = seen.try_emplace(KeyOf(*op), op);
    if (fresh) continue;
    Op* twin = entry->second;
    for (size_t i = 0; i < op->outputs.size(); ++i) Program::ReplaceUses(op->outputs[i], twin->outputs[i]);
    twin->keep = twin->keep || op->keep;
    rewriter.program().Erase(op);
  }
}

const Pass kPass("merge_twins", Stage::kSimplify, Run);

}  // namespace
}  // namespace runnel::ir
