#pragma once

// Random tensors, and a slow reference for ops that move elements.

#include <functional>
#include <random>

#include "ops/array/axes.h"
#include "support/testing.h"

namespace runnel::test {

// One of each size of element, and one that is not plain bytes.
inline constexpr DataType kTypes[] = {DT_UINT8, DT_INT16, DT_FLOAT, DT_INT64, DT_COMPLEX128, DT_STRING};

inline Tensor Data(DataType type, const TensorShape& shape, uint64_t seed = 1) {
  if (type != DT_STRING) return Random(type, shape, seed, 0, 100);
  Tensor texts(DT_STRING, shape);
  for (int64_t i = 0; i < texts.NumElements(); ++i)
    texts.base<tstring>()[i] = std::string(i % 40, 'x') + std::to_string(i + seed);
  return texts;
}

inline Tensor Ints(const Dims& values) { return IntVector(values, DT_INT32); }

// The tensor whose element at each position is that of `x` at the position which `source` turns it into, or zero where
// that lies outside.
inline Tensor Remapped(const Tensor& x, const TensorShape& shape, const std::function<Dims(const Dims&)>& source) {
  Tensor result = Zeros(x.dtype(), shape);
  Dims position(shape.rank());
  for (int64_t i = 0; i < result.NumElements(); ++i, NextPosition(position, shape.dim_sizes())) {
    const Dims from = source(position);
    int64_t offset = 0;
    bool inside = true;
    for (int axis = 0; axis < x.dims(); ++axis) {
      inside = inside && from[axis] >= 0 && from[axis] < x.dim_size(axis);
      offset = offset * x.dim_size(axis) + from[axis];
    }
    if (inside) CopyElements(result, i, x, offset, 1);
  }
  return result;
}

// Calls `test` with seeded random tensors of every type, of which some are empty and some large.
inline void ForTensors(const std::function<void(const Tensor&, const std::function<int64_t(int64_t)>& below)>& test) {
  std::mt19937 random(7);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int round = 0; round < 36; ++round) {
    Dims dims(1 + below(4));
    for (int64_t& dim : dims) dim = round % 7 == 0 ? below(3) : 1 + below(5);
    if (round % 5 == 0) dims[below(std::ssize(dims))] = 700;
    const Tensor x = Data(kTypes[round % std::size(kTypes)], dims);
    SCOPED_TRACE(x.DeviceSafeDebugString());
    test(x, below);
  }
}

}  // namespace runnel::test
