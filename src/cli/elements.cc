#include "cli/elements.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "cli/failure.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

// Calls `body` with a pointer to the tensor's numbers.
template <class Body>
auto WithNumbers(const Tensor& tensor, Body body) {
  switch (StorageType(tensor.dtype())) {
    case DT_FLOAT:
    case DT_COMPLEX64:
      return body(tensor.base<float>());
    case DT_DOUBLE:
    case DT_COMPLEX128:
      return body(tensor.base<double>());
    case DT_HALF:
      return body(tensor.base<half>());
    case DT_BFLOAT16:
      return body(tensor.base<bfloat16>());
    case DT_INT8:
      return body(tensor.base<int8_t>());
    case DT_INT16:
      return body(tensor.base<int16_t>());
    case DT_INT32:
      return body(tensor.base<int32_t>());
    case DT_INT64:
      return body(tensor.base<int64_t>());
    case DT_UINT8:
      return body(tensor.base<uint8_t>());
    case DT_UINT16:
      return body(tensor.base<uint16_t>());
    case DT_UINT32:
      return body(tensor.base<uint32_t>());
    case DT_UINT64:
      return body(tensor.base<uint64_t>());
    case DT_BOOL:
      return body(tensor.base<bool>());
    default:
      Fail("a tensor of type {} does not hold numbers", TypeName(tensor.dtype()));
  }
}

// The type through which numbers of type T are read and written.
template <class T>
using Arithmetic = std::conditional_t<std::is_class_v<T>, float, T>;

}  // namespace

int64_t CountNumbers(const Tensor& tensor) {
  return tensor.NumElements() * (DataTypeIsComplex(tensor.dtype()) ? 2 : 1);
}

Number NumberAt(const Tensor& tensor, int64_t index) {
  return WithNumbers(tensor,
                     [&]<class T>(const T* numbers) -> Number { return static_cast<Arithmetic<T>>(numbers[index]); });
}

void SetNumber(Tensor& tensor, int64_t index, Number number) {
  const bool fits = WithNumbers(tensor, [&]<class T>(T* numbers) {
    if constexpr (std::is_integral_v<T>) {
      if (!(number >= std::numeric_limits<T>::min() && number <= std::numeric_limits<T>::max())) return false;
      numbers[index] = static_cast<T>(number);
      return numbers[index] == number;
    } else {
      numbers[index] = static_cast<T>(static_cast<Arithmetic<T>>(number));
      return std::isinf(static_cast<Arithmetic<T>>(numbers[index])) == std::isinf(number);
    }
  });
  if (!fits) Fail("{} is not a value of type {}", static_cast<double>(number), TypeName(tensor.dtype()));
}

std::string NumberText(const Tensor& tensor, int64_t index) {
  return WithNumbers(tensor, [&]<class T>(const T* numbers) -> std::string {
    const auto number = static_cast<Arithmetic<T>>(numbers[index]);
    if constexpr (std::is_same_v<T, bool>) {
      return number ? "true" : "false";
    } else {
      if (!std::isfinite(number)) return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
      char text[32];
      return {text, std::to_chars(text, text + sizeof text, number).ptr};
    }
  });
}

Tensor ConvertTensor(const Tensor& tensor, DataType type) {
  if (tensor.dtype() == type) return tensor;
  const bool loses_parts = DataTypeIsComplex(tensor.dtype()) && !DataTypeIsComplex(type);
  if (loses_parts || tensor.dtype() == DT_STRING || type == DT_STRING)
    Fail("the values are of type {}", TypeName(tensor.dtype()));
  Tensor converted(type, tensor.shape());
  const int64_t step = DataTypeIsComplex(type) && !DataTypeIsComplex(tensor.dtype()) ? 2 : 1;
  for (int64_t i = 0; i < CountNumbers(converted); ++i)
    SetNumber(converted, i, i % step == 0 ? NumberAt(tensor, i / step) : 0);
  return converted;
}

void CopyElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count) {
  if (from.dtype() == DT_STRING) {
    std::copy_n(from.base<tstring>() + from_index, count, to.base<tstring>() + to_index);
  } else {
    const int64_t size = DataTypeSize(from.dtype());
    std::copy_n(from.base<char>() + from_index * size, count * size, to.base<char>() + to_index * size);
  }
}

}  // namespace runnel::cli
