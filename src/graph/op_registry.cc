#include "runnel/op_registry.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "runnel/node_def_util.h"

namespace tensorflow {
namespace {

// Serialized OpDefs in the order of their names. Offsets instead of pointers leave the loader nothing to relocate.
#include "op_signatures.inc"

constexpr int kNumSignatures = std::size(kSignatureStarts) - 1;

// An entry starts with the tag, the length and the text of its name.
std::string_view NameAt(int index) {
  const char* entry = kSignatureBytes + kSignatureStarts[index];
  return {entry + 2, static_cast<size_t>(entry[1])};
}

const OpDef* SignatureAt(int index) {
  static std::atomic<const OpDef*> decoded[kNumSignatures];
  const OpDef* known = decoded[index].load(std::memory_order_acquire);
  if (known != nullptr) return known;
  auto made = std::make_unique<OpDef>();
  const uint32_t start = kSignatureStarts[index];
  Require(made->ParseFromArray(kSignatureBytes + start, static_cast<int>(kSignatureStarts[index + 1] - start)),
          "the table of ops is damaged");
  return decoded[index].compare_exchange_strong(known, made.get()) ? made.release() : known;
}

const OpDef* FindInTable(std::string_view name) {
  // A graph uses few ops, many times each. A slot is only a guess, so threads may overwrite each other's.
  static std::atomic<int> guesses[256];
  std::atomic<int>& guess = guesses[std::hash<std::string_view>()(name) % std::size(guesses)];
  if (const int index = guess.load(std::memory_order_relaxed); NameAt(index) == name) return SignatureAt(index);
  const auto starts = Span<const uint32_t>(kSignatureStarts).subspan(0, kNumSignatures);
  const auto before = [&](const uint32_t& start) { return NameAt(&start - kSignatureStarts) < name; };
  const int index = std::partition_point(starts.begin(), starts.end(), before) - starts.begin();
  if (index == kNumSignatures || NameAt(index) != name) return nullptr;
  guess.store(index, std::memory_order_relaxed);
  return SignatureAt(index);
}

struct AddedOps {
  std::mutex mutex;
  std::map<std::string, OpDef, std::less<>> by_name;
  std::map<const OpDef*, OpRegistrationData> looked_up;
};

// Never destroyed, since graphs may outlive other statics.
AddedOps& Added() {
  static auto* const added = new AddedOps;
  return *added;
}

}  // namespace

Status OpRegistryInterface::NotRegistered(std::string_view name) {
  return {
      StatusCode::kNotFound,
      Format("Op type not registered '{}': it is neither an op of TensorFlow 2.19, nor a function of the graph, nor "
             "in an op library that has been loaded",
             name)};
}

const OpRegistrationData* OpRegistryInterface::LookUp(std::string_view name) const {
  const OpDef* op_def = FindOpDef(name);
  if (op_def == nullptr) return nullptr;
  const OpRegistrationData data = {*op_def, op_def != OpRegistry::Global()->FindOpDef(name)};
  const std::lock_guard lock(Added().mutex);
  return &Added().looked_up.emplace(op_def, data).first->second;
}

Status OpRegistryInterface::LookUp(std::string_view name, const OpRegistrationData** data) const {
  *data = LookUp(name);
  const OpDef* op_def = nullptr;
  return LookUpOpDef(name, &op_def);
}

OpRegistry* OpRegistry::Global() {
  static auto* const registry = new OpRegistry;
  return registry;
}

const OpDef* OpRegistry::FindOpDef(std::string_view name) const {
  if (const OpDef* op_def = FindInTable(name)) return op_def;
  const std::lock_guard lock(Added().mutex);
  const auto found = Added().by_name.find(name);
  return found == Added().by_name.end() ? nullptr : &found->second;
}

Status OpRegistry::Register(const OpDef& op_def) {
  const std::lock_guard lock(Added().mutex);
  if (FindInTable(op_def.name()) == nullptr && Added().by_name.emplace(op_def.name(), op_def).second) return {};
  return {StatusCode::kAlreadyExists, Format("there already is an op named '{}'", op_def.name())};
}

void OpRegistry::GetRegisteredOps(std::vector<OpDef>* ops) const {
  for (int i = 0; i < kNumSignatures; ++i) ops->push_back(*SignatureAt(i));
  const std::lock_guard lock(Added().mutex);
  for (const auto& [name, op_def] : Added().by_name) ops->push_back(op_def);
}

void OpRegistry::Export(bool include_internal, OpList* ops) const {
  std::vector<OpDef> all;
  GetRegisteredOps(&all);
  std::sort(all.begin(), all.end(), [](const OpDef& a, const OpDef& b) { return a.name() < b.name(); });
  ops->Clear();
  for (OpDef& op_def : all) {
    if (include_internal || !op_def.name().starts_with('_')) *ops->add_op() = std::move(op_def);
  }
}

std::string OpRegistry::DebugString(bool include_internal) const {
  OpList ops;
  Export(include_internal, &ops);
  std::string text;
  for (const OpDef& op_def : ops.op()) text += SummarizeOpDef(op_def) + "\n";
  return text;
}

}  // namespace tensorflow
