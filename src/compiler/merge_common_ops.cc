// Common subexpression elimination.

#include <algorithm>
#include <bit>
#include <memory_resource>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/tensor_util.h"
#include "compiler/cleanup.h"
#include "ops/stored_weight.h"

namespace runnel::ir {
namespace {

uint64_t Mix(uint64_t hash, uint64_t number) { return std::rotl((hash ^ number) * 0x9E3779B97F4A7C15, 29); }

// Without the attributes, which seldom differ where all else is equal.
uint64_t HashOf(const Op& op) {
  constexpr size_t kHashedBytes = 256;
  uint64_t hash = Mix(Mix(0, reinterpret_cast<uintptr_t>(op.record)), reinterpret_cast<uintptr_t>(op.guard));
  for (const Value* input : op.inputs) {
    if (!input->is_constant()) {
      hash = Mix(hash, input->id);
    } else if (DataTypeCanUseMemcpy(input->type) && ByteSize(*input->constant) <= kHashedBytes) {
      hash = Mix(hash, std::hash<std::string_view>()(input->constant->tensor_data()));
    } else {
      std::string key;
      AppendWeightKey(*input->constant, key);
      hash = Mix(hash, std::hash<std::string>()(key));
    }
  }
  return hash;
}

std::string KeyOf(const Op& op) {
  std::string key =
      Format("{} {} {} {};", reinterpret_cast<uintptr_t>(op.record), reinterpret_cast<uintptr_t>(op.region),
             op.guard != nullptr ? op.guard->id : -1, op.inputs.size());
  for (const Value* input : op.inputs) {
    key += Format("{};", input->is_constant() ? -1 : input->id);
    if (input->is_constant()) AppendWeightKey(*input->constant, key);
  }
  AppendKey(op, key);
  return key;
}

// The ops seen so far. Nearly all differ in their hashes, so few ever need a key.
class Seen {
 public:
  explicit Seen(size_t count) { first_by_hash_.reserve(count); }

  // The first op that does the same as this one, which may be itself.
  Op* FirstLike(Op* op) {
    const auto [entry, fresh] = first_by_hash_.try_emplace(HashOf(*op), op);
    if (fresh) return op;
    if (Op* first = std::exchange(entry->second, nullptr)) by_key_.try_emplace(KeyOf(*first), first);
    return by_key_.try_emplace(KeyOf(*op), op).first->second;
  }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<uint64_t, Op*> first_by_hash_{&memory_};  // Null once it has a key.
  std::unordered_map<std::string, Op*> by_key_;
};

}  // namespace

bool MergeCommonOps(Program& program, bool with_roots) {
  const std::vector<Op*> ops = program.Ops();
  Seen seen(ops.size());
  bool merged_root = false;
  for (Op* op : ops) {
    if (!op->is_pure() || op->outputs.empty() || std::ranges::any_of(op->inputs, &Value::aliases_variable)) continue;
    const auto is_open = [](const Value* output) { return !output->shape.IsFullyDefined(); };
    const bool may_be_root = op->core == nullptr && std::ranges::any_of(op->outputs, is_open);
    if ((may_be_root && !with_roots) || op->as<Fused>() != nullptr) continue;
    Op* first = seen.FirstLike(op);
    if (first == op) continue;
    for (size_t i = 0; i < op->outputs.size(); ++i) Program::ReplaceUses(op->outputs[i], first->outputs[i]);
    first->keep = first->keep || op->keep;
    merged_root = merged_root || may_be_root;
    program.Erase(op);
  }
  return merged_root;
}

}  // namespace runnel::ir
