#pragma once

// What the operands of Slice and StridedSlice mean for an input of known rank. Dimensions may be unknown, and operands
// kUnknownInt. Operands that no input of that shape would accept are INVALID_ARGUMENT.

#include <vector>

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

// What the masks of a StridedSlice make of its entries, with the axes that an ellipsis stands for written out.
struct SliceEntry {
  enum class Kind : uint8_t { kWhole, kIndex, kRange, kNewAxis };

  Kind kind;
  size_t index = 0;  // Into begin, end and strides.
  bool open_begin = false;
  bool open_end = false;
};
std::vector<SliceEntry> ParseStridedSlice(const Shape& input, size_t entries, const Attrs& attrs);

SliceSpec ResolveSlice(const Shape& input, const Dims& begin, const Dims& size);
// `attrs` has the op's five masks.
SliceSpec ResolveStridedSlice(const Shape& input, const Dims& begin, const Dims& end, const Dims& strides,
                              const Attrs& attrs);

}  // namespace runnel
