#pragma once

#include <memory>
#include <vector>

#include "compiler/ir/conditions_on_sizes.h"
#include "compiler/lower/variables.h"

namespace runnel::ir {

struct Compiled {
  std::unique_ptr<Program> program;
  std::vector<Assumption> assumptions;
  SizeConditions conditions;
  Dims likely_sizes;  // By symbol, for laying memory out.
};

struct CompileOptions {
  // Of known rank. The plan serves any size of their unknown dimensions that meets its conditions.
  Span<const Shape> feed_shapes;
  // Feeds of those shapes, by whose sizes the open questions are decided.
  Span<const Tensor* const> example;
  bool optimize = true;
  Volatility volatility;
};

// A copy of `program`, put through every pass or, without `optimize`, none. Throws UNIMPLEMENTED, naming them all, if
// it needs kernels that do not exist.
//
// For debugging: RUNNEL_DUMP=pass,pass or =all prints the program after those passes, RUNNEL_SKIP=pass,pass leaves
// them out, and RUNNEL_VERIFY=1 checks the program after each.
Compiled Compile(const Program& program, CompileOptions options, KernelEnvironment& environment);

}  // namespace runnel::ir
