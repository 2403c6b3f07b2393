#include "ops/containers/tensor_array.h"

#include <utility>

#include "ops/containers/items.h"
#include "ops/state/accumulate.h"

namespace runnel {

TensorArray::TensorArray(const Options& options, int64_t size) : options_(options) {
  RequireItemCount(size);
  items_.resize(size);
}

std::unique_lock<std::mutex> TensorArray::LockOpen() const {
  std::unique_lock lock(mutex_);
  Require(!closed_, "the TensorArray has already been closed");
  return lock;
}

int64_t TensorArray::size() const {
  const auto lock = LockOpen();
  return static_cast<int64_t>(items_.size());
}

int64_t TensorArray::packed_size() const {
  const auto lock = LockOpen();
  return options_.sums_writes && unpacked_size_ ? *unpacked_size_ : static_cast<int64_t>(items_.size());
}

void TensorArray::RequireType(DataType dtype) const {
  Require(dtype == options_.dtype, "the TensorArray holds {}, but the op uses {}", options_.dtype, dtype);
}

Shape TensorArray::RefineShape(const Shape& shape) {
  const auto lock = LockOpen();
  return options_.element_shape = MergeShapes(options_.element_shape, shape);
}

void TensorArray::Store(int64_t index, Tensor value) {
  RequireType(value.dtype());
  Require(index >= 0 && (options_.grows || index < items_.size()),
          "cannot write item {} of a TensorArray with the fixed size {}", index, items_.size());
  Require(options_.element_shape.IsCompatibleWith(value.shape()),
          "an item of shape {} does not fit a TensorArray of the element shape {}; consider infer_shape=False",
          value.shape(), options_.element_shape);
  if (options_.identical_shapes) options_.element_shape = value.shape();
  if (index >= items_.size()) {
    RequireItemCount(index + 1);
    items_.resize(index + 1);
  }
  Item& item = items_[index];
  Require(!item.read, "cannot write item {} of the TensorArray, because it has already been read", index);
  if (item.value.dtype() != DT_INVALID) {
    Require(options_.sums_writes, "cannot write item {} of the TensorArray, because it has already been written",
            index);
    Require(item.value.IsSameSize(value), "cannot add a gradient of shape {} to item {}, which has the shape {}",
            value.shape(), index, item.value.shape());
    if (item.value.data() != nullptr) {
      value = SumOfValues(item.value, value);
      has_summed_ = true;
    }
  }
  item.value = std::move(value);
}

void TensorArray::Write(int64_t index, Tensor value) {
  const auto lock = LockOpen();
  Store(index, std::move(value));
}

void TensorArray::WriteAll(std::vector<Tensor> values) {
  const auto lock = LockOpen();
  Require(values.size() == items_.size() || (options_.grows && values.size() > items_.size()),
          "cannot put {} items into a TensorArray of the size {}", values.size(), items_.size());
  unpacked_size_ = values.size();
  for (int64_t i = 0; i < values.size(); ++i) Store(i, std::move(values[i]));
}

Tensor TensorArray::Read(int64_t index) {
  const auto lock = LockOpen();
  Require(index >= 0 && index < items_.size(), "cannot read item {} of a TensorArray of the size {}", index,
          items_.size());
  Item& item = items_[index];
  Require(!item.cleared, "cannot read item {} of the TensorArray twice; set clear_after_read to false", index);
  Tensor value = item.value;
  if (value.dtype() == DT_INVALID) {
    Require(options_.element_shape.IsFullyDefined(),
            "item {} of the TensorArray has not been written, and the element shape {} is not fully defined", index,
            options_.element_shape);
    value = Zeros(options_.dtype, TensorShape::From(options_.element_shape));
  } else if (!value.IsInitialized()) {
    value = Zeros(options_.dtype, value.shape());
  }
  item.read = true;
  item.cleared = options_.clear_after_read;
  if (item.cleared) item.value.Release();
  return value;
}

std::shared_ptr<TensorArray> TensorArray::Gradient(std::string_view source, const TensorShape& prefix) {
  const auto lock = LockOpen();
  // The gradient array has today's size, so this one must keep it.
  options_.grows = false;
  Require(!has_summed_, "a TensorArray that has added up several writes to one item has no gradient");
  if (const auto found = gradients_.find(source); found != gradients_.end()) return found->second;
  auto gradient = std::make_shared<TensorArray>(Options{.dtype = options_.dtype,
                                                        .element_shape = prefix.Concatenate(options_.element_shape),
                                                        .identical_shapes = options_.identical_shapes,
                                                        .sums_writes = true},
                                                items_.size());
  gradient->unpacked_size_ = unpacked_size_;
  for (size_t i = 0; i < items_.size(); ++i) {
    const Tensor& value = items_[i].value;
    if (value.dtype() == DT_INVALID) continue;
    gradient->items_[i].value =
        Tensor(value.dtype(), TensorShape::From(prefix.Concatenate(value.shape())), nullptr, nullptr);
  }
  return gradients_[std::string(source)] = gradient;
}

bool TensorArray::Destroy() {
  const std::lock_guard lock(mutex_);
  items_.clear();
  return !std::exchange(closed_, true);
}

}  // namespace runnel
