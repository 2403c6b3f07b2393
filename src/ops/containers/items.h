#pragma once

// Between one tensor and the items of a list, an array or a queue.

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "ops/op.h"

namespace runnel {

// Refuses a negative count, and one whose empty slots alone would take many gigabytes.
void RequireItemCount(int64_t count);

// The shape of `count` items of the shape `item`, stacked.
Shape StackedShape(int64_t count, const Shape& item);
// A shape without its first dimension.
Shape ItemShape(const Shape& stacked);

// Fills `to` with item(0), item(1) and so on, which must all have the shape of its rows. An item of type DT_INVALID
// gives zeros.
void StackItems(Tensor& to, FunctionRef<const Tensor&(int64_t)> item);
// The same for items of lengths[i] rows each, which must add up to those of `to`.
void ConcatItems(Tensor& to, Span<const int64_t> lengths, FunctionRef<const Tensor&(int64_t)> item);
// The rows of `from`, which share its elements.
std::vector<Tensor> UnstackRows(const Tensor& from);
// Cuts `from` into runs of lengths[i] rows, which share its elements.
std::vector<Tensor> SplitRows(const Tensor& from, Span<const int64_t> lengths);

}  // namespace runnel
