#pragma once

// From a DataType to a C++ type: Dispatch(kRealTypes, x.dtype(), [&]<class T>() { ... });
// No list has the half types (see kHalfViaFloat), and quantized types dispatch as their storage type.

#include <cstdint>
#include <type_traits>

#include "base/error.h"
#include "runnel/element_types.h"

namespace runnel {

template <class... T>
struct Types {};

template <class... A, class... B>
constexpr Types<A..., B...> operator+(Types<A...> /*first*/, Types<B...> /*second*/) {
  return {};
}

inline constexpr Types<float, double> kFloatTypes;
inline constexpr Types<complex64, complex128> kComplexTypes;
inline constexpr Types<int32_t, int64_t> kIndexTypes;
inline constexpr Types<int32_t, int64_t, int8_t, int16_t> kSignedTypes;
inline constexpr Types<uint8_t, uint16_t, uint32_t, uint64_t> kUnsignedTypes;
inline constexpr auto kIntegerTypes = kSignedTypes + kUnsignedTypes;
inline constexpr auto kRealTypes = kFloatTypes + kIntegerTypes;
inline constexpr auto kFloatAndComplexTypes = kFloatTypes + kComplexTypes;
inline constexpr auto kNumberTypes = kRealTypes + kComplexTypes;

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, complex64> || std::is_same_v<T, complex128>;

// Returns what the body returns. A type outside the list is INVALID_ARGUMENT, as a missing kernel is in TensorFlow.
template <class First, class... Rest, class Body>
decltype(auto) Dispatch(Types<First, Rest...> /*types*/, DataType type, Body&& body) {
  if (StorageType(type) == kDataTypeOf<First>) return body.template operator()<First>();
  if constexpr (sizeof...(Rest) > 0) {
    return Dispatch(Types<Rest...>{}, type, body);
  } else {
    Reject("the data type {} is not supported here", type);
  }
}

}  // namespace runnel
