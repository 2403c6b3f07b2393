#include "ops/indexing/combine_loops.h"

#include <cstring>
#include <type_traits>

#include "base/dispatch.h"

namespace runnel {
namespace {

// T is an element or a vector of them.
template <Combine kHow, class T>
T Merged(T a, T b) {
  if constexpr (std::is_same_v<T, half> || std::is_same_v<T, bfloat16>) {
    return T(Merged<kHow, float>(a, b));
  } else if constexpr (std::is_same_v<T, tstring>) {
    return a.append(b);
  } else if constexpr (kHow == Combine::kAdd) {
    return static_cast<T>(a + b);
  } else if constexpr (kHow == Combine::kSub) {
    return static_cast<T>(a - b);
  } else if constexpr (kHow == Combine::kMul) {
    return static_cast<T>(a * b);
  } else if constexpr (kHow == Combine::kDiv) {
    // The lowest integer over -1 would trap.
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      if (b == -1) return static_cast<T>(-a);
    }
    return static_cast<T>(a / b);
  } else if constexpr (kHow == Combine::kMin) {
    return a < b ? a : b;
  } else {
    return a > b ? a : b;
  }
}

using Floats [[gnu::vector_size(16)]] = float;

// Merges whole vectors, which is enough for a loop that waits on memory, and returns how many floats they held.
template <Combine kHow>
int64_t MergeVectors(float* to, const float* from, int64_t width) {
  constexpr int64_t kLanes = sizeof(Floats) / sizeof(float);
  int64_t j = 0;
#pragma GCC unroll 4
  for (; j + kLanes <= width; j += kLanes) {
    Floats a;
    Floats b;
    std::memcpy(&a, to + j, sizeof a);
    std::memcpy(&b, from + j, sizeof b);
    a = Merged<kHow>(a, b);
    std::memcpy(to + j, &a, sizeof a);
  }
  return j;
}

template <Combine kHow, class T>
void MergeRows(const RowMerge& given) {
  const RowMerge merge = given;
  for (int64_t i = 0; i < merge.count; ++i) {
    if (!merge.Takes(i)) continue;
    T* to = static_cast<T*>(merge.to) + merge.to_rows[i] * merge.width;
    const T* from = static_cast<const T*>(merge.from) + merge.Source(i) * merge.width;
    int64_t j = 0;
    if constexpr (std::is_same_v<T, float>) j = MergeVectors<kHow>(to, from, merge.width);
    for (; j < merge.width; ++j) to[j] = Merged<kHow>(to[j], from[j]);
  }
}

template <Combine kHow, class... T>
CombineLoop LoopAmong(Types<T...> types, DataType type) {
  return Dispatch(types + Types<half, bfloat16>(), type, []<class U>() -> CombineLoop { return MergeRows<kHow, U>; });
}

}  // namespace

CombineLoop CombineLoopFor(Combine how, DataType type) {
  constexpr auto kOrderedTypes = kRealTypes + Types<bool>();
  switch (how) {
    case Combine::kAdd:
      return LoopAmong<Combine::kAdd>(kNumberTypes + Types<bool, tstring>(), type);
    case Combine::kSub:
      return LoopAmong<Combine::kSub>(kNumberTypes + Types<bool>(), type);
    case Combine::kMul:
      return LoopAmong<Combine::kMul>(kNumberTypes, type);
    case Combine::kDiv:
      return LoopAmong<Combine::kDiv>(kNumberTypes, type);
    case Combine::kMin:
      return LoopAmong<Combine::kMin>(kOrderedTypes, type);
    default:
      return LoopAmong<Combine::kMax>(kOrderedTypes, type);
  }
}

}  // namespace runnel
