#include "compiler/ir/facts.h"

#include <algorithm>

#include "base/tensor_util.h"

namespace runnel::ir {

std::optional<Extents> Complete(const Partial& sizes) {
  Extents all;
  all.reserve(sizes.size());
  for (const std::optional<Size>& size : sizes) {
    if (!size) return std::nullopt;
    all.push_back(*size);
  }
  return all;
}

Outline CommonOutline(const Outline& a, const Outline& b) {
  if (!a || !b || a->size() != b->size()) return std::nullopt;
  Partial common = *a;
  for (size_t axis = 0; axis < common.size(); ++axis) {
    if (common[axis] != (*b)[axis]) common[axis].reset();
  }
  return common;
}

Shape ShapeOf(const Outline& outline) {
  if (!outline) return {};
  Dims dims;
  for (const std::optional<Size>& size : *outline) dims.push_back(size && size->is_constant() ? size->constant() : -1);
  return dims;
}

Extents Facts::dims() const {
  return open_dims.empty() ? Extents(shape.dim_sizes().begin(), shape.dim_sizes().end()) : open_dims;
}

void Facts::set_dims(Extents dims) {
  Dims known;
  for (const Size& size : dims) known.push_back(size.is_constant() ? size.constant() : kUnknownDim);
  shape = known;
  open_dims = std::ranges::all_of(dims, &Size::is_constant) ? Extents() : std::move(dims);
}

void Facts::set_constant(Tensor tensor) {
  shape = tensor.shape();
  open_dims.clear();
  elements = nullptr;
  constant = std::move(tensor);
}

bool IsShortInts(DataType type, const Shape& shape) {
  constexpr int64_t kLongest = 32;
  return (type == DT_INT32 || type == DT_INT64) && shape.IsFullyDefined() && shape.num_elements() <= kLongest;
}

std::optional<Partial> ElementsOf(DataType type, const Facts& facts) {
  if (facts.elements != nullptr) return *facts.elements;
  if (!IsShortInts(type, facts.shape)) return std::nullopt;
  if (!facts.constant) return Partial(facts.shape.num_elements());
  const Dims ints = IntsOf(*facts.constant);
  return Partial(ints.begin(), ints.end());
}

}  // namespace runnel::ir
