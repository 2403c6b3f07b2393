#include "runnel/dims.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace runnel {

void Dims::Reserve(size_t capacity) {
  if (capacity <= capacity_) return;
  constexpr size_t kMost = std::numeric_limits<int32_t>::max();
  Require(capacity <= kMost, "a list of {} integers is too long", capacity);
  capacity = std::max(capacity, size_t{2} * capacity_);
  auto* grown = new int64_t[capacity];
  std::copy_n(data(), size_, grown);
  delete[] heap_;
  heap_ = grown;
  capacity_ = static_cast<uint32_t>(capacity);
}

void Dims::assign(const int64_t* values, size_t size) {
  Reserve(size);
  int64_t* to = data();
  for (size_t i = 0; i < size; ++i) to[i] = values[i];
  size_ = static_cast<uint32_t>(size);
}

void Dims::resize(size_t size, int64_t value) {
  Reserve(size);
  // Lists as long as a tensor start as zeros, and only a fill with a constant becomes memset.
  if (size > size_ + kInline && value == 0) {
    std::fill(end(), begin() + size, 0);
  } else if (size > size_) {
    std::fill(end(), begin() + size, value);
  }
  size_ = static_cast<uint32_t>(size);
}

void Dims::insert(size_t index, int64_t value) {
  push_back(value);
  std::rotate(begin() + index, end() - 1, end());
}

void Dims::erase(size_t index) {
  std::copy(begin() + index + 1, end(), begin() + index);
  --size_;
}

}  // namespace runnel
