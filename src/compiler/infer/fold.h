#pragma once

#include "compiler/ir/program.h"

namespace runnel::ir {

// Makes constants of the outputs of a pure op whose inputs are all constants, unless they would be too large to keep.
// Throws if its kernel does.
void Fold(Op& op, bool may_never_run, KernelEnvironment& environment);

}  // namespace runnel::ir
