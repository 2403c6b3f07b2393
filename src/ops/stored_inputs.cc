#include "ops/stored_inputs.h"

#include <algorithm>

namespace runnel {

bool MayStoreInputs(const OpInstance& op) {
  const OpRecord& record = *op.record;
  if ((record.flags & (kWaitsForRoom | kStoresInputs)) != 0) return true;
  const auto is_handle = [](DataType type) { return RuntimeType(type) == DT_RESOURCE; };
  return (record.flags & (kReadOnly | kUpdatesInPlace)) == 0 && std::ranges::any_of(op.input_types, is_handle);
}

bool NamesFunction(const Attrs& attrs) {
  return std::ranges::any_of(attrs.entries(),
                             [](const Attrs::Entry& entry) { return entry.second.kind() == Attr::Kind::kFunction; });
}

Tensor PrivateCopy(const Tensor& tensor) {
  return tensor.dtype() == DT_RESOURCE || tensor.dtype() == DT_VARIANT ? tensor : DeepCopy(tensor);
}

}  // namespace runnel
