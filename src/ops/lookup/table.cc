#include "ops/lookup/table.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/tensor_util.h"

namespace runnel {
namespace {

// With the commonest sizes spelled out, so that they are single moves.
void CopyValue(DataType type, size_t bytes, int64_t width, char* to, const char* from) {
  if (bytes == sizeof(int64_t)) {
    std::memcpy(to, from, sizeof(int64_t));
  } else if (bytes == sizeof(int32_t)) {
    std::memcpy(to, from, sizeof(int32_t));
  } else {
    CopyElements(type, to, from, width);
  }
}

}  // namespace

TensorShape LookupTable::ValuesShape(const Tensor& keys) const {
  Require(keys.dtype() == schema_.key_type, "the table's keys are {}, not {}", schema_.key_type, keys.dtype());
  const int leading = keys.dims() - schema_.key_shape.rank();
  Require(leading >= 0 && keys.shape().Sub(leading) == schema_.key_shape,
          "the shape of the keys, {}, must end with that of the table's keys, {}", keys.shape(), schema_.key_shape);
  return TensorShape::From(keys.shape().Sub(0, leading).Concatenate(schema_.value_shape));
}

void LookupTable::CheckEntries(const Tensor& keys, const Tensor& values) const {
  Require(values.dtype() == schema_.value_type, "the table's values are {}, not {}", schema_.value_type,
          values.dtype());
  const TensorShape expected = ValuesShape(keys);
  Require(values.shape() == expected, "the values must have the shape {}, not {}", expected, values.shape());
}

void LookupTable::RequireMutable() const {
  if (is_read_only()) Fail(StatusCode::kUnimplemented, "the table is read-only; use a mutable hash table");
}

int64_t LookupTable::Size() const {
  const std::shared_lock lock(mutex_);
  return DoSize();
}

bool LookupTable::IsSealed() const { return is_read_only() && Size() > 0; }

void LookupTable::Find(const Tensor& keys, const Tensor& fallback, Tensor& values, ThreadPool& pool) const {
  const DataType type = schema_.value_type;
  Require(fallback.dtype() == type, "the table's values are {}, not {}", type, fallback.dtype());
  const bool one_fallback = fallback.shape() == schema_.value_shape;
  Require(one_fallback || fallback.IsSameSize(values), "the default value must have the shape {} or {}, not {}",
          schema_.value_shape, values.shape(), fallback.shape());
  const std::shared_lock lock(mutex_);
  if (is_read_only() && DoSize() == 0) {
    Fail(StatusCode::kFailedPrecondition, "Table not initialized: run the initializer of '{}' first", name);
  }
  if (values.NumElements() == 0) return;

  const int64_t width = schema_.value_shape.num_elements();
  const auto bytes = static_cast<int64_t>(width * ElementSize(type));
  const char* stored = stored_values().base<char>();
  constexpr int64_t kCyclesPerKey = 30;
  pool.For(values.NumElements() / width, kCyclesPerKey + bytes / 8, [&](int64_t begin, int64_t end) {
    constexpr int64_t kBlock = 64;
    int64_t rows[kBlock];
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      FindRows(keys, first, {rows, static_cast<size_t>(count)});
      for (int64_t i = 0; i < count; ++i) {
        const int64_t offset = (first + i) * bytes;
        const char* from =
            rows[i] != kMissing ? stored + rows[i] * bytes : fallback.base<char>() + (one_fallback ? 0 : offset);
        CopyValue(type, bytes, width, values.base<char>() + offset, from);
      }
    }
  });
}

void LookupTable::Insert(const Tensor& keys, const Tensor& values) {
  CheckEntries(keys, values);
  RequireMutable();
  const std::lock_guard lock(mutex_);
  DoInsert(keys, values);
}

void LookupTable::Remove(const Tensor& keys) {
  ValuesShape(keys);
  RequireMutable();
  const std::lock_guard lock(mutex_);
  DoRemove(keys);
}

void LookupTable::Import(const Tensor& keys, const Tensor& values) {
  const std::lock_guard lock(mutex_);
  DoImport(keys, values);
}

std::pair<Tensor, Tensor> LookupTable::Export() const {
  const std::shared_lock lock(mutex_);
  if (is_read_only() && DoSize() == 0) Fail(StatusCode::kAborted, "the table '{}' is not initialized", name);
  return DoExport();
}

bool LookupTable::Destroy() {
  const std::lock_guard lock(mutex_);
  Clear();
  return true;
}

}  // namespace runnel
