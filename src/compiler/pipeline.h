#pragma once

#include <memory>
#include <vector>

#include "compiler/speculation.h"

namespace runnel::ir {

struct Specialized {
  std::unique_ptr<Program> program;
  std::vector<Assumption> assumptions;
};

// A copy of `program` for feeds of these shapes, put through every pass or, without `optimize`, none. Throws
// UNIMPLEMENTED, naming them all, if it needs kernels that do not exist.
//
// For debugging: RUNNEL_DUMP=pass,pass or =all prints the program after those passes, RUNNEL_SKIP=pass,pass leaves
// them out, and RUNNEL_VERIFY=1 checks the program after each.
Specialized Specialize(const Program& program, Span<const Shape> feed_shapes, bool optimize, Volatility volatility,
                       KernelEnvironment& environment);

}  // namespace runnel::ir
