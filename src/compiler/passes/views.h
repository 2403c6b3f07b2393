#pragma once

// Strided views of values, with which the fused ops read through the ops that only move elements.

#include <optional>

#include "compiler/rewriter.h"
#include "ops/fused/fused.h"

namespace runnel::ir {

// Floats of a known shape, with at least one element.
inline bool IsFixedFloats(const Value* value) { return value->type == DT_FLOAT && value->shape.num_elements() > 0; }
// The same, and not the memory of a reference variable, so that they may be read later than the graph reads them.
inline bool IsSteadyFloats(const Value* value) { return IsFixedFloats(value) && !AliasesVariable(value); }
inline TensorShape FixedShape(const Value* value) { return TensorShape::From(value->shape); }

// A dense tensor of `shape`, broadcast to `result`.
View BroadcastView(const TensorShape& shape, const TensorShape& result);

// Whether `columns`, when broadcast to `shape`, has one element for each of the last `length` elements of that.
bool SpansRow(const Shape& columns, const Shape& shape, int64_t length);

// The data input of an op that only picks or reorders elements, with the view of it that one output is.
struct Viewed {
  Value* value;
  View view;
};
std::optional<Viewed> SourceOf(const Value* output);

// `outer` is a view of the dense tensor that `inner` describes. None if strides cannot express the two together.
std::optional<View> Compose(const View& outer, const View& inner);

}  // namespace runnel::ir
