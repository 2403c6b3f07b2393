#pragma once

#include <cstdint>

#include "ops/indexing/rows.h"

namespace runnel {

// One thread's share of ScatterRows: the entries whose destination is in [first, last).
struct RowMerge {
  bool Takes(int64_t i) const { return to_rows[i] >= first && to_rows[i] < last; }
  int64_t Source(int64_t i) const { return from_rows != nullptr ? from_rows[i] : i; }

  void* to;
  const void* from;
  const int64_t* to_rows;
  const int64_t* from_rows;
  int64_t count;
  int64_t width;
  int64_t first;
  int64_t last;
};

using CombineLoop = void (*)(const RowMerge&);
// For all but kAssign. A type without that arithmetic is INVALID_ARGUMENT. Integer divisors must not be zero.
CombineLoop CombineLoopFor(Combine how, DataType type);

}  // namespace runnel
