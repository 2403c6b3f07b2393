#pragma once

// Ops on sparse and ragged tensors work out positions without regard to the element type, and then move or combine
// values with these.

#include <cstdint>
#include <vector>

#include "runnel/tensor.h"

namespace runnel {

using Positions = std::vector<int64_t>;
inline constexpr int64_t kNoPosition = -1;

// 0, 1, ... count - 1.
Positions Iota(int64_t count);

// The rows of `from` along its first dimension at `positions`, which must be in range. kNoPosition gives `fallback`,
// which has the elements of one row, or else zeros.
Tensor PickRows(const Tensor& from, Span<const int64_t> positions, const Tensor* fallback = nullptr);
// The same into a tensor that has room for just those rows.
void PickRowsInto(const Tensor& from, Span<const int64_t> positions, Tensor& to, const Tensor* fallback = nullptr);

// All the elements of tensors of one type, one after another, as a vector.
Tensor ConcatElements(Span<const Tensor> parts, DataType type);

// Strides into a tensor of shape `from` for the indices of one of shape `to`. INVALID_ARGUMENT unless it broadcasts so.
Dims BroadcastStrides(const TensorShape& from, Span<const int64_t> to);
// For each element of a tensor of shape `to`, the one of shape `from` that is broadcast there.
Positions BroadcastPositions(const TensorShape& from, const TensorShape& to);

enum class Combiner : uint8_t { kAdd, kMultiply, kDivide, kMaximum, kMinimum };

// target[positions[i]] = combiner(target[positions[i]], values[i]) in order of i, except at kNoPosition.
void CombineAt(Combiner combiner, Tensor& target, Span<const int64_t> positions, const Tensor& values);

}  // namespace runnel
