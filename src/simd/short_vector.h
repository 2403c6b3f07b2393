#pragma once

// Sixteen-byte vectors, which every supported CPU has. They serve loops that are bound by memory or by gathering, where
// a copy for each instruction set would buy little.

#include <cstdint>
#include <cstring>

namespace runnel::simd {

template <class T>
struct ShortVectorOf {
  typedef T Type __attribute__((vector_size(16)));
};
template <class T>
using ShortVector = typename ShortVectorOf<T>::Type;
template <class T>
inline constexpr int64_t kShortLanes = 16 / sizeof(T);

// `V` is a short vector of `T`, or `T` itself. No alignment is needed.
template <class V, class T>
V LoadAs(const T* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V, class T>
void StoreTo(T* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

// Calls body.operator()<V>(i) so as to cover [0, count): with whole vectors first, then with single elements.
template <class T, class Body>
[[gnu::always_inline]] inline void ForLanes(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kShortLanes<T> <= count; i += kShortLanes<T>) body.template operator()<ShortVector<T>>(i);
  for (; i < count; ++i) body.template operator()<T>(i);
}

// to += weight * from.
template <class T>
void AddScaled(T* to, const T* from, T weight, int64_t count) {
  ForLanes<T>(count, [=]<class V>(int64_t i) { StoreTo(to + i, LoadAs<V>(to + i) + LoadAs<V>(from + i) * weight); });
}

}  // namespace runnel::simd
