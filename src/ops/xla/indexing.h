#pragma once

#include "ops/xla/arrays.h"

namespace runnel::xla {

// The dimension numbers of a gather or a scatter, checked against the shapes, whose ranks must be known. The "slices"
// are a gather's result or a scatter's updates.
struct IndexNumbers {
  IndexNumbers(const Attrs& attrs, const Shape& operand, const Shape& indices);

  // Of the operand.
  Dims indexed;  // One for each entry of an index vector.
  Dims batching;
  Dims kept;  // Those that the slices have too.
  // Of the indices.
  int64_t vector_axis;
  Dims index_batching;
  Dims listing;  // All but the vector's.
  // Of the slices: one for each of `kept`, and one for each of `listing`.
  Dims window_axes;
  Dims list_axes;
};

}  // namespace runnel::xla
