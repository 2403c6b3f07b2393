// Conversions between element types.

#include <limits>

#include "base/dispatch.h"
#include "base/narrow_types.h"
#include "base/tensor_util.h"

namespace runnel {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, half> || std::is_same_v<T, bfloat16>;

// What x86 gives, and so TensorFlow, where C++ leaves it undefined: NaN and values out of range become the lowest
// 32-bit or 64-bit integer, which then wraps into a narrower type.
template <class To, class From>
To Truncate(From value) {
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (value >= From(0x1p63) && value < From(0x1p64)) return static_cast<To>(value);
  }
  using Wide = std::conditional_t<(sizeof(To) == 8 || std::is_same_v<To, uint32_t>), int64_t, int32_t>;
  constexpr Wide kLowest = std::numeric_limits<Wide>::min();
  const bool fits = value >= static_cast<From>(kLowest) && value < -static_cast<From>(kLowest);
  return static_cast<To>(fits ? static_cast<Wide>(value) : kLowest);
}

template <class To, class From>
To Convert(From value) {
  if constexpr (kIsHalf<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(Convert<float>(value));
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return To(value);
  } else if constexpr (kIsComplex<To>) {
    return To(Convert<typename To::value_type>(value));
  } else if constexpr (kIsComplex<From>) {
    return Convert<To>(value.real());
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return Truncate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void ConvertAll(const From* __restrict from, To* __restrict to, int64_t count) {
  int64_t i = 0;
  // Images and masks become floats in most models; a fixed block is what the compiler vectorises.
  if constexpr (std::is_same_v<To, float> && std::is_arithmetic_v<From>) {
    for (; i + 16 <= count; i += 16) {
      for (int j = 0; j < 16; ++j) to[i + j] = Convert<To>(from[i + j]);
    }
  }
  for (; i < count; ++i) to[i] = Convert<To>(from[i]);
}

bool IsCastable(DataType type) { return DataTypeCanUseMemcpy(type) && type <= DT_UINT64; }

}  // namespace

void CastElements(const Tensor& from, Tensor& to) {
  const int64_t count = from.NumElements();
  Require(count == to.NumElements(), "a tensor of shape {} cannot be cast to the shape {}", from.shape(), to.shape());
  if (StorageType(from.dtype()) == StorageType(to.dtype()))
    return CopyElements(to.dtype(), to.data(), from.data(), count);
  if (IsNarrowType(from.dtype())) return CastElements(WidenNarrow(from), to);
  if (IsNarrowType(to.dtype())) return CastToNarrow(from, to);
  if (!IsCastable(from.dtype()) || !IsCastable(to.dtype())) {
    Fail(StatusCode::kUnimplemented, "there is no cast from {} to {}", from.dtype(), to.dtype());
  }
  constexpr auto kTypes = kNumberTypes + Types<bool, half, bfloat16>();
  Dispatch(kTypes, from.dtype(), [&]<class From>() {
    Dispatch(kTypes, to.dtype(), [&]<class To>() { ConvertAll(from.base<From>(), to.base<To>(), count); });
  });
}

Tensor CastTo(const Tensor& tensor, DataType type) {
  if (tensor.dtype() == type) return tensor;
  Tensor cast(type, tensor.shape());
  CastElements(tensor, cast);
  return cast;
}

}  // namespace runnel
