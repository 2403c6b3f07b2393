#include "ops/stored_inputs.h"

#include <algorithm>

namespace runnel {
namespace {

// The steps of training, which only do arithmetic on a variable's own elements.
bool UpdatesInPlace(std::string_view op) {
  if (op.starts_with("Resource")) op.remove_prefix(std::string_view("Resource").size());
  return op.starts_with("Apply") || op.starts_with("SparseApply") || op.starts_with("AssignAdd") ||
         op.starts_with("AssignSub");
}

}  // namespace

bool MayStoreInputs(const OpInstance& op) {
  const OpRecord& record = *op.record;
  if ((record.flags & kWaitsForRoom) != 0 || record.name.starts_with("GetSessionHandle")) return true;
  const auto is_handle = [](DataType type) { return RuntimeType(type) == DT_RESOURCE; };
  return (record.flags & kReadOnly) == 0 && std::ranges::any_of(op.input_types, is_handle) &&
         !UpdatesInPlace(record.name);
}

bool NamesFunction(const Attrs& attrs) {
  return std::ranges::any_of(attrs.entries(),
                             [](const Attrs::Entry& entry) { return entry.second.kind() == Attr::Kind::kFunction; });
}

Tensor PrivateCopy(const Tensor& tensor) {
  return tensor.dtype() == DT_RESOURCE || tensor.dtype() == DT_VARIANT ? tensor : DeepCopy(tensor);
}

}  // namespace runnel
