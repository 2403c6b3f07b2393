#include "base/tensor_util.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/dispatch.h"
#include "base/objects.h"

namespace runnel {
namespace {

constexpr Types<tstring, ResourceHandle, Variant> kObjectTypes;

// A fixed block lets the compiler use vector stores.
template <size_t kSize>
void FillBytes(char* to, const void* element, int64_t count) {
  constexpr int64_t kPerBlock = 64 / kSize;
  char block[64];
  for (int64_t i = 0; i < kPerBlock; ++i) std::memcpy(block + i * kSize, element, kSize);
  for (; count >= kPerBlock; count -= kPerBlock, to += sizeof block) std::memcpy(to, block, sizeof block);
  if (count > 0) std::memcpy(to, block, count * kSize);
}

// A short string lies wholly within its element, so its bytes can be copied as they are.
void CopyString(tstring& to, const tstring& from) {
  if (to.type() == tstring::SMALL && from.type() == tstring::SMALL) {
    if (&to != &from) std::memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  } else {
    to = from;
  }
}

}  // namespace

size_t ElementSize(DataType type) {
  switch (type) {
    case DT_STRING:
      return sizeof(tstring);
    case DT_RESOURCE:
      return sizeof(ResourceHandle);
    case DT_VARIANT:
      return sizeof(Variant);
    default:
      return DataTypeSize(type);
  }
}

void CopyElements(DataType type, void* to, const void* from, int64_t count) {
  if (count <= 0 || to == from) return;
  if (DataTypeCanUseMemcpy(type)) {
    std::memcpy(to, from, count * DataTypeSize(type));
  } else if (type == DT_STRING) {
    for (int64_t i = 0; i < count; ++i) CopyString(static_cast<tstring*>(to)[i], static_cast<const tstring*>(from)[i]);
  } else {
    Dispatch(kObjectTypes, type,
             [&]<class T>() { std::copy_n(static_cast<const T*>(from), count, static_cast<T*>(to)); });
  }
}

void CopyElements(Tensor& to, int64_t to_offset, const Tensor& from, int64_t from_offset, int64_t count) {
  Require(to.dtype() == from.dtype(), "expected a tensor of {}, got one of {}", to.dtype(), from.dtype());
  if (count <= 0) return;
  const size_t size = ElementSize(to.dtype());
  CopyElements(to.dtype(), to.base<char>() + to_offset * size, from.base<char>() + from_offset * size, count);
}

void FillElements(DataType type, void* to, const void* element, int64_t count) {
  if (count <= 0) return;
  if (type == DT_STRING) {
    for (tstring& text : Span<tstring>(static_cast<tstring*>(to), count))
      CopyString(text, *static_cast<const tstring*>(element));
    return;
  }
  char* bytes = static_cast<char*>(to);
  switch (DataTypeSize(type)) {
    case 1:
      return FillBytes<1>(bytes, element, count);
    case 2:
      return FillBytes<2>(bytes, element, count);
    case 4:
      return FillBytes<4>(bytes, element, count);
    case 8:
      return FillBytes<8>(bytes, element, count);
    case 16:
      return FillBytes<16>(bytes, element, count);
    default:
      Dispatch(kObjectTypes, type,
               [&]<class T>() { std::fill_n(static_cast<T*>(to), count, *static_cast<const T*>(element)); });
  }
}

void SetZero(Tensor& tensor) {
  if (tensor.NumElements() == 0) return;
  if (DataTypeCanUseMemcpy(tensor.dtype())) {
    std::memset(tensor.data(), 0, ByteSize(tensor));
  } else {
    Dispatch(kObjectTypes, tensor.dtype(),
             [&]<class T>() { std::fill_n(tensor.base<T>(), tensor.NumElements(), T()); });
  }
}

Tensor Zeros(DataType type, const TensorShape& shape) {
  Tensor tensor(type, shape);
  SetZero(tensor);
  return tensor;
}

Tensor DeepCopy(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  CopyElements(tensor.dtype(), copy.data(), tensor.data(), tensor.NumElements());
  return copy;
}

bool SameContents(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.dtype() != DT_STRING) return a.tensor_data() == b.tensor_data();
  return std::equal(a.base<tstring>(), a.base<tstring>() + a.NumElements(), b.base<tstring>());
}

int64_t IntAt(const Tensor& tensor, int64_t index) {
  Require(index >= 0 && index < tensor.NumElements(), "a tensor of shape {} has no element {}", tensor.shape(), index);
  return Dispatch(kIntegerTypes, tensor.dtype(),
                  [&]<class T>() { return static_cast<int64_t>(tensor.base<T>()[index]); });
}

Dims IntsOf(const Tensor& tensor) {
  Dims ints(tensor.NumElements());
  Dispatch(kIntegerTypes, tensor.dtype(), [&]<class T>() { std::copy_n(tensor.base<T>(), ints.size(), ints.begin()); });
  return ints;
}

int64_t ScalarInt(const Tensor& tensor) {
  Require(tensor.NumElements() == 1, "expected a single integer, got the shape {}", tensor.shape());
  return IntAt(tensor, 0);
}

double ScalarDouble(const Tensor& tensor) {
  return tensor.dtype() == DT_FLOAT ? tensor.item<float>() : CastTo(tensor, DT_DOUBLE).item<double>();
}

bool IsTruthy(const Tensor& tensor) {
  if (tensor.dims() > 0) return tensor.NumElements() > 0;
  if (tensor.dtype() == DT_BOOL) return *tensor.base<uint8_t>() != 0;
  return tensor.dtype() == DT_STRING ? !tensor.item<tstring>().empty() : CastTo(tensor, DT_BOOL).item<bool>();
}

Tensor IntVector(Span<const int64_t> values, DataType type) {
  Tensor tensor(type, {static_cast<int64_t>(values.size())});
  Dispatch(kIntegerTypes, type, [&]<class T>() {
    for (size_t i = 0; i < values.size(); ++i) {
      Require(std::in_range<T>(values[i]), "{} does not fit in {}", values[i], type);
      tensor.base<T>()[i] = static_cast<T>(values[i]);
    }
  });
  return tensor;
}

Tensor IntScalar(int64_t value, DataType type) { return IntVector({value}, type).Reshaped(TensorShape()); }

Dims StridesOf(const TensorShape& shape) {
  Dims strides(shape.dims(), 1);
  for (int i = shape.dims() - 1; i > 0; --i) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

}  // namespace runnel
