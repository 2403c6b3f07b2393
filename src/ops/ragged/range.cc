// RaggedRange: a row for each start, limit and step.

#include <algorithm>
#include <cmath>

#include "ops/op.h"
#include "ops/sparse/rows.h"

namespace runnel {
namespace {

void RangeShape(ShapeContext& c) {
  int64_t rows = kUnknownDim;
  bool all_scalars = true;
  for (int i = 0; i < 3; ++i) {
    Require(c.input(i).rank() <= 1, "starts, limits and deltas must be scalars or vectors, not of shape {}",
            c.input(i));
    if (c.input(i).rank() == 1) rows = MergeDims(rows, c.input(i)[0]);
    all_scalars &= c.input(i).rank() == 0;
  }
  c.set_output(0, {all_scalars ? 2 : AddDims(rows, 1)});
  c.set_output(1, {kUnknownDim});
}

template <class T>
int64_t RangeLength(T start, T limit, T delta) {
  Require(delta != 0, "a delta must not be 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    // Unsigned, so that the widest spans do not overflow.
    const uint64_t span = static_cast<uint64_t>(std::max(start, limit)) - static_cast<uint64_t>(std::min(start, limit));
    const uint64_t step = delta > 0 ? static_cast<uint64_t>(delta) : -static_cast<uint64_t>(delta);
    const auto length = static_cast<int64_t>((span - 1) / step + 1);
    Require(length > 0, "the range from {} to {} is too long", start, limit);
    return length;
  } else {
    const T length = std::ceil(std::abs((limit - start) / delta));
    Require(length < 0x1p63, "the range from {} to {} in steps of {} is too long", start, limit, delta);
    return static_cast<int64_t>(length);
  }
}

void RaggedRange(KernelContext& k) {
  const int64_t rows = k.output_shape(0)[0] - 1;
  Dispatch(kIndexTypes + kFloatTypes, k.input(0).dtype(), [&]<class T>() {
    const auto at = [&](int input, int64_t row) { return k.input(input).base<T>()[k.input(input).dims() * row]; };
    Positions splits(rows + 1, 0);
    for (int64_t row = 0; row < rows; ++row) {
      splits[row + 1] = CheckedAdd(splits[row], RangeLength(at(0, row), at(1, row), at(2, row)));
    }
    k.set_output(0, IntVector(splits, k.output_type(0)));
    T* out = k.output(1, {splits.back()}).base<T>();
    for (int64_t row = 0; row < rows; ++row) {
      const T delta = at(2, row);
      T value = at(0, row);
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i, value += delta) out[i] = value;
    }
  });
}

const OpRecord kOps[] = {
    {.name = "RaggedRange", .shape = RangeShape, .run = RaggedRange, .gradient = ZeroGradient, .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
