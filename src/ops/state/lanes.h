#pragma once

#include <cstdint>
#include <type_traits>

namespace runnel {

// Calls body(i) for i in [begin, end); calls must not depend on each other. At -O2 compilers vectorise only loops of a
// fixed length, so floats go in blocks. Other types are not worth the code.
template <class T, class Body>
[[gnu::always_inline]] inline void ForLanes(int64_t begin, int64_t end, const Body& body) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr int64_t kBlock = 16;
    for (; begin + kBlock <= end; begin += kBlock) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
      for (int64_t lane = 0; lane < kBlock; ++lane) body(begin + lane);
    }
  }
  for (; begin < end; ++begin) body(begin);
}

}  // namespace runnel
