#pragma once

// Callers may overwrite their tensors once a call has returned, so whatever may outlive the call gets a copy.

#include "ops/kernel_call.h"

namespace runnel {

// Whether the op may put an input, or a part of one, into a variable, a table, a queue or other lasting state.
bool MayStoreInputs(const OpInstance& op);
// Whether the op has an attribute that names a function.
bool NamesFunction(const Attrs& attrs);
// A tensor with the same value, in which a caller can change nothing.
Tensor PrivateCopy(const Tensor& tensor);

}  // namespace runnel
