#pragma once

// What the operands of Slice and StridedSlice mean for an input of known rank. Dimensions may be unknown, and operands
// kUnknownInt. Operands that no input of that shape would accept are INVALID_ARGUMENT.

#include "ops/shape_context.h"

namespace runnel {

struct SliceSpec {
  // Whether every element is taken, in order, so that at most the shape changes.
  bool TakesAll(const Shape& input) const;

  // One entry for each axis of the input: the first index, the step, and how many are taken. Where they are not known,
  // the first two are kUnknownInt and the last is kUnknownDim.
  Dims begin;
  Dims step;
  Dims count;
  // `count`, with new axes added and shrunk ones dropped.
  Shape output;
};

SliceSpec ResolveSlice(const Shape& input, const Dims& begin, const Dims& size);
// `attrs` has the op's five masks.
SliceSpec ResolveStridedSlice(const Shape& input, const Dims& begin, const Dims& end, const Dims& strides,
                              const Attrs& attrs);

}  // namespace runnel
