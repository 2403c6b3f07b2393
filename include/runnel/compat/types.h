#ifndef RUNNEL_COMPAT_TYPES_H_
#define RUNNEL_COMPAT_TYPES_H_

// TensorFlow's names for types.

#include <cstdint>
#include <limits>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "runnel/compat/namespaces.h"
#include "runnel/element_types.h"
#include "runnel/span.h"

namespace google::protobuf {}

namespace runnel {

// The element of a quantized tensor.
template <typename Storage>
struct QuantizedInt {
  QuantizedInt(Storage number = 0) : value(number) {}
  operator int() const { return value; }
  Storage value;
};

#define RUNNEL_ELEMENT_ALIAS(CType, kType)                         \
  template <>                                                      \
  struct DataTypeToEnum<CType> {                                   \
    static constexpr DataType value = kType;                       \
    static constexpr DataType v() { return kType; }                \
    static constexpr DataType ref() { return MakeRefType(kType); } \
  }
RUNNEL_ELEMENT_ALIAS(QuantizedInt<int8_t>, DT_QINT8);
RUNNEL_ELEMENT_ALIAS(QuantizedInt<uint8_t>, DT_QUINT8);
RUNNEL_ELEMENT_ALIAS(QuantizedInt<int16_t>, DT_QINT16);
RUNNEL_ELEMENT_ALIAS(QuantizedInt<uint16_t>, DT_QUINT16);
RUNNEL_ELEMENT_ALIAS(QuantizedInt<int32_t>, DT_QINT32);

}  // namespace runnel

// TensorFlow's half is Eigen's. A program that has Eigen may use its types, and for any other these stand in.
#if __has_include(<Eigen/Core>)
#include <Eigen/Core>
namespace runnel {
RUNNEL_ELEMENT_ALIAS(Eigen::half, DT_HALF);
RUNNEL_ELEMENT_ALIAS(Eigen::bfloat16, DT_BFLOAT16);
}  // namespace runnel
#else
namespace Eigen {
using runnel::bfloat16;
using runnel::half;
using Index = std::ptrdiff_t;
using DenseIndex = std::ptrdiff_t;
}  // namespace Eigen
#endif
#undef RUNNEL_ELEMENT_ALIAS

namespace tensorflow {

namespace protobuf = ::google::protobuf;

using std::string;
using StringPiece = std::string_view;
using int8 = int8_t;
using int16 = int16_t;
using int32 = int32_t;
using int64 = int64_t;
using uint8 = uint8_t;
using uint16 = uint16_t;
using uint32 = uint32_t;
using uint64 = uint64_t;
using qint8 = runnel::QuantizedInt<int8_t>;
using quint8 = runnel::QuantizedInt<uint8_t>;
using qint16 = runnel::QuantizedInt<int16_t>;
using quint16 = runnel::QuantizedInt<uint16_t>;
using qint32 = runnel::QuantizedInt<int32_t>;
using std::mutex;
using mutex_lock = std::unique_lock<std::mutex>;

constexpr int32_t kint32min = std::numeric_limits<int32_t>::min();
constexpr int32_t kint32max = std::numeric_limits<int32_t>::max();
constexpr int64_t kint64min = std::numeric_limits<int64_t>::min();
constexpr int64_t kint64max = std::numeric_limits<int64_t>::max();

namespace gtl {
template <typename T>
using ArraySlice = runnel::Span<const T>;
template <typename T>
using MutableArraySlice = runnel::Span<T>;
template <typename T, size_t>
using InlinedVector = std::vector<T>;
}  // namespace gtl

}  // namespace tensorflow

#endif  // RUNNEL_COMPAT_TYPES_H_
