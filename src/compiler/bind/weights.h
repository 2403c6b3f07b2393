#pragma once

// Hands a program's large constants to the weight store (ops/stored_weight.h).

#include "compiler/lower/builder.h"

namespace runnel::ir {

// Several constant matrices of floats side by side. They then need no memory of their own.
Value* JoinWeights(Builder& builder, Span<Value* const> parts);

// After the passes: drops the constants that nothing uses, leaves stand-ins for those that kernels only pack, and gives
// all others their elements.
void StoreWeights(Program& program);

}  // namespace runnel::ir
