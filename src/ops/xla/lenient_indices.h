#pragma once

// Code that XLA compiles cannot fail, so there an index out of range is no error. A read or a list takes the nearest
// index in range, and a scatter leaves the update out. The importer marks the nodes for which that holds.

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/attrs.h"

namespace runnel::xla {

inline constexpr std::string_view kLenientAttr = "_lenient_indices";

inline bool IsLenient(const Attrs& attrs) { return attrs.BoolOr(kLenientAttr, false); }

// The nearest index below `limit`, or 0 if there is none.
constexpr int64_t NearestIndex(int64_t index, int64_t limit) {
  return std::max<int64_t>(std::min(index, limit - 1), 0);
}

}  // namespace runnel::xla
