#pragma once

// Makes core ops for the passes. Most run on the kernel of the TensorFlow op that does the same.

#include <string_view>
#include <vector>

#include "compiler/rewriter.h"

namespace runnel::ir {

// Adds ops just before one that exists. Any symbols of the sizes that it is given must be computed by then.
class Builder {
 public:
  Builder(Rewriter& rewriter, Op* at) : rewriter_(rewriter), at_(at) {}

  // A vector of integers, or a tensor of them of this shape.
  Value* Sizes(const Extents& elements, DataType type = DT_INT64);
  Value* Sizes(const Extents& elements, DataType type, const TensorShape& shape);

  // These add nothing that would change nothing, and look through the op before where that saves one.
  Value* Reshaped(Value* x, const Extents& dims);
  Value* Transposed(Value* x, const Dims& order);
  Value* Concatenated(Span<Value* const> parts, int axis);

  Value* Sliced(Value* x, const Slice::Box& box);
  std::vector<Value*> Split(Value* x, int axis, const Dims& counts);
  Value* Tiled(Value* x, const Extents& multiples);
  Value* Padded(Value* x, const Pad& pad);
  Value* ItemOf(Value* items, Value* index);
  Value* ListOf(Value* items, const Outline& element_shape);

  Value* Mapped(MapProgram program, Span<Value* const> operands);
  Value* Mapped(simd::Binary function, Value* a, Value* b) { return Mapped(MapProgram::Of(function), {a, b}); }
  // Of the matrices in the last two axes.
  Value* Product(Value* a, Value* b, bool transpose_a = false, bool transpose_b = false);
  Value* Convolved(ConvOp conv, Span<Value* const> inputs);
  Value* Normalized(const NormOp& norm, Value* x, Value* scale, Value* offset);
  // The MaxPool `pool` of `x` with padding that never wins.
  Value* PooledWithPadding(const Op& pool, Value* x, const Pad& pad);

  // For this folder alone: any of TensorFlow's ops, with the attribute defaults of its signature.
  std::vector<Value*> Named(std::string_view op, Span<Value* const> inputs, const Attrs& attrs,
                            std::vector<DataType> types);
  // The same for one whose only output has the type of its first input.
  Value* Named(std::string_view op, Span<Value* const> inputs, const Attrs& attrs = {});

 private:
  Rewriter& rewriter_;
  Op* const at_;
};

}  // namespace runnel::ir
