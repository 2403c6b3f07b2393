#include "ops/sparse/rows.h"

#include <cstring>
#include <numeric>

#include "base/dispatch.h"
#include "base/error.h"
#include "base/tensor_util.h"

namespace runnel {
namespace {

template <size_t kBytes>
void PickFixed(const char* from, Span<const int64_t> positions, const char* fallback, char* to) {
  for (const int64_t position : positions) {
    std::memcpy(to, position == kNoPosition ? fallback : from + position * kBytes, kBytes);
    to += kBytes;
  }
}

template <class T>
T Quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    Require(b != 0, "integer division by zero");
    // The most negative number divided by -1 would trap.
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(-a);
  }
  return static_cast<T>(a / b);
}

template <class T>
T Combine(Combiner combiner, T a, T b) {
  if (combiner == Combiner::kAdd) return static_cast<T>(a + b);
  if (combiner == Combiner::kMultiply) return static_cast<T>(a * b);
  if (combiner == Combiner::kDivide) return Quotient(a, b);
  if constexpr (kIsComplex<T>) {
    Reject("complex numbers have no order");
  } else {
    // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
    return (combiner == Combiner::kMaximum ? a < b : b < a) || b != b ? b : a;
  }
}

}  // namespace

Positions Iota(int64_t count) {
  Positions positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

void PickRowsInto(const Tensor& from, Span<const int64_t> positions, Tensor& to, const Tensor* fallback) {
  if (to.NumElements() == 0) return;
  const DataType type = from.dtype();
  const int64_t width = to.NumElements() / static_cast<int64_t>(positions.size());
  const Tensor blank = fallback != nullptr ? *fallback : Zeros(type, {width});
  const size_t bytes = width * ElementSize(type);
  const char* rows = from.base<char>();
  char* out = to.base<char>();
  if (DataTypeCanUseMemcpy(type)) {
    if (bytes == 4) return PickFixed<4>(rows, positions, blank.base<char>(), out);
    if (bytes == 8) return PickFixed<8>(rows, positions, blank.base<char>(), out);
    if (bytes == 16) return PickFixed<16>(rows, positions, blank.base<char>(), out);
  }
  for (const int64_t position : positions) {
    CopyElements(type, out, position == kNoPosition ? blank.data() : rows + position * bytes, width);
    out += bytes;
  }
}

Tensor PickRows(const Tensor& from, Span<const int64_t> positions, const Tensor* fallback) {
  TensorShape shape = from.shape();
  shape.set_dim(0, static_cast<int64_t>(positions.size()));
  Tensor picked(from.dtype(), shape);
  PickRowsInto(from, positions, picked, fallback);
  return picked;
}

Tensor ConcatElements(Span<const Tensor> parts, DataType type) {
  int64_t count = 0;
  for (const Tensor& part : parts) {
    Require(part.dtype() == type, "expected values of type {}, not {}", type, part.dtype());
    count += part.NumElements();
  }
  Tensor all(type, {count});
  int64_t offset = 0;
  for (const Tensor& part : parts) {
    CopyElements(all, offset, part, 0, part.NumElements());
    offset += part.NumElements();
  }
  return all;
}

Dims BroadcastStrides(const TensorShape& from, Span<const int64_t> to) {
  Require(from.rank() <= to.size(), "shape {} cannot be broadcast to {}", from, to);
  Dims strides(to.size(), 0);
  int64_t stride = 1;
  for (int back = 1; back <= from.rank(); ++back) {
    const int64_t size = from[-back];
    Require(size == 1 || size == to[to.size() - back], "shape {} cannot be broadcast to {}", from, to);
    if (size != 1) strides[to.size() - back] = stride;
    stride *= size;
  }
  return strides;
}

Positions BroadcastPositions(const TensorShape& from, const TensorShape& to) {
  const Dims strides = BroadcastStrides(from, to.dim_sizes());
  Positions positions(to.num_elements());
  int64_t block = 1;
  for (int axis = to.rank() - 1; axis >= 0 && !positions.empty(); block *= to[axis--]) {
    for (int64_t i = block; i < block * to[axis]; ++i) positions[i] = positions[i - block] + strides[axis];
  }
  return positions;
}

void CombineAt(Combiner combiner, Tensor& target, Span<const int64_t> positions, const Tensor& values) {
  Dispatch(kNumberTypes, target.dtype(), [&]<class T>() {
    T* out = target.base<T>();
    const T* in = values.base<T>();
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] != kNoPosition) out[positions[i]] = Combine(combiner, out[positions[i]], in[i]);
    }
  });
}

}  // namespace runnel
