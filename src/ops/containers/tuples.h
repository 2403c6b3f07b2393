#pragma once

// Several tensors that travel together: an optional's value, an element of a queue or a dataset.

#include <vector>

#include "ops/op.h"

namespace runnel {

using Tuple = std::vector<Tensor>;

// The inputs from `first` on.
Tuple InputTuple(KernelContext& k, int first);
// Sets the outputs from `first` on, checking their number, types and shapes.
void SetOutputTuple(KernelContext& k, int first, Tuple tuple);
// The rule of an op whose `output_shapes` attribute says it all.
void OutputShapesFromAttr(ShapeContext& c);

// An optional of `value`, or an empty one if `value` is empty.
Tensor OptionalTensor(Tuple value);

}  // namespace runnel
