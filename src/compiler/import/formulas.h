#pragma once

#include "compiler/import/source.h"

namespace runnel::ir {

// Whether the op applies a function of scalars to the elements of its operands.
bool TakesFormulas(std::string_view op);
// For one of XLA's ops: replaces each function of scalars by an xla::Formula, where it can be one. An op that is left
// with no function is pure.
void AttachFormulas(const Graph& graph, Attrs& attrs, DerivedCache& constants);

}  // namespace runnel::ir
