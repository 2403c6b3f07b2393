#pragma once

#include <cstddef>
#include <cstdint>

#include "runnel/tensor.h"

namespace runnel {

// Bytes an element in memory, strings, resources and variants included.
size_t ElementSize(DataType type);
// The bytes of all the elements in memory.
inline size_t ByteSize(const Tensor& t) { return static_cast<size_t>(t.NumElements()) * ElementSize(t.dtype()); }

// Copies `count` elements of any type between constructed ranges that do not overlap. Null is fine for no elements.
void CopyElements(DataType type, void* to, const void* from, int64_t count);
// The same, with offsets in elements. The types must match; the ranges are not checked.
void CopyElements(Tensor& to, int64_t to_offset, const Tensor& from, int64_t from_offset, int64_t count);
// Sets `count` elements to the one at `element`.
void FillElements(DataType type, void* to, const void* element, int64_t count);
// Zeros, empty strings or empty objects.
void SetZero(Tensor& tensor);
Tensor Zeros(DataType type, const TensorShape& shape);
Tensor DeepCopy(const Tensor& tensor);
// The same type, shape and bits (or text).
bool SameContents(const Tensor& a, const Tensor& b);

// Converts between any numeric types and bool, as the Cast op does. `to` has the same number of elements.
void CastElements(const Tensor& from, Tensor& to);
// Shares the elements when the type is already right.
Tensor CastTo(const Tensor& tensor, DataType type);

// The elements of a tensor of any integer type.
Dims IntsOf(const Tensor& tensor);
int64_t IntAt(const Tensor& tensor, int64_t index);
// The only element of an integer tensor, or of any real one.
int64_t ScalarInt(const Tensor& tensor);
double ScalarDouble(const Tensor& tensor);
// Whether a tensor counts as true for If and While: a scalar that is not zero or "", or else any with elements.
bool IsTruthy(const Tensor& tensor);

// A vector, or a scalar, of an integer type. A value that does not fit is INVALID_ARGUMENT.
Tensor IntVector(Span<const int64_t> values, DataType type);
Tensor IntScalar(int64_t value, DataType type);

// Row-major strides in elements.
Dims StridesOf(const TensorShape& shape);

}  // namespace runnel
