#pragma once

// The questions that passes ask of values and ops.

#include <optional>

#include "compiler/ir/program.h"

namespace runnel::ir {

// Floats of known rank that are not known to be empty.
bool IsFloats(const Value* value);
// The same, and not the memory of a reference variable, so that they may be read later than the graph reads them.
inline bool IsSteadyFloats(const Value* value) { return IsFloats(value) && !value->aliases_variable; }

// Whether `op` would read the same inputs at the place of `later`, which follows it.
bool CanWaitFor(const Op& op, const Op& later);
// The only user of `value`, if it is a pure op that runs exactly when the producer does, and the producer can wait for
// it; otherwise null.
Op* FusableUser(const Value* value);
// The producer of `value`, under the same conditions.
inline Op* FusableProducer(const Value* value) { return FusableUser(value) != nullptr ? value->producer : nullptr; }
// Of the two inputs of a binary op, the one that is not `one`.
inline Value* OtherInput(const Op* op, const Value* one) { return op->inputs[op->inputs[0] == one ? 1 : 0]; }

// The function of a Map that has only one, on its inputs in order. `op` may be null.
simd::Unary UnaryOf(const Op* op);
simd::Binary BinaryOf(const Op* op);

// The number in floats all of whose elements are known to be equal, in the sign of zero too.
std::optional<float> UniformFloat(const Value* value);
// The same for a constant with one element.
std::optional<float> NumberOf(const Value* value);
bool IsFiniteConstant(const Value* value);
// A scalar integer that follows from sizes.
std::optional<Size> SizeOf(const Value* value);

// Whether broadcasting `operand` against `x` gives the shape of `x`.
bool LeavesShape(const Value* operand, const Value* x);
// Whether `columns`, when broadcast against `x`, has one element for each of the last `length` elements of that.
bool SpansRow(const Value* columns, const Value* x, int64_t length);
// Element i of the result is sizes[order[i]].
Extents Permuted(const Extents& sizes, const Dims& order);

}  // namespace runnel::ir
