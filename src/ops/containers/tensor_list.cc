#include "ops/containers/tensor_list.h"

#include "ops/containers/items.h"
#include "ops/shape_context.h"
#include "ops/state/accumulate.h"

namespace runnel {

void TensorList::Resize(int64_t size) {
  RequireItemCount(size);
  items.Resize(size);
}

std::shared_ptr<VariantValue> TensorList::ZerosLike() const {
  auto zeros = std::make_shared<TensorList>(element_dtype, element_shape);
  zeros->items.Resize(size());
  // Shared items are immutable, so a run of equal shapes needs its zeros only once.
  Tensor last(DT_INVALID);
  items.ForEachSet([&](int64_t index, const Tensor& item) {
    if (item.dtype() == DT_VARIANT || item.dtype() != last.dtype() || !item.IsSameSize(last))
      last = ZerosLikeValue(item);
    zeros->items.Set(index, last);
  });
  return zeros;
}

std::shared_ptr<VariantValue> TensorList::Add(const VariantValue& other) const {
  const auto* addend = dynamic_cast<const TensorList*>(&other);
  if (addend == nullptr) Reject("cannot add a {} to a tensor list", other.TypeName());
  Require(element_dtype == addend->element_dtype, "cannot add lists of {} and of {}", element_dtype,
          addend->element_dtype);
  Require(size() == addend->size(), "cannot add lists of {} and of {} items", size(), addend->size());
  auto sum = std::make_shared<TensorList>(element_dtype, MergeShapes(element_shape, addend->element_shape));
  sum->items = items;
  sum->items.Merge(addend->items, [](const Tensor& a, const Tensor& b) { return SumOfValues(a, b); });
  return sum;
}

}  // namespace runnel
