#pragma once

// From a graph to a program: pruned, with functions inlined and control flow of both generations made into guards and
// loops. The program borrows nothing from the graph.

#include <memory>

#include "compiler/import/source.h"
#include "compiler/ir/program.h"

namespace runnel::ir {

// Loops and inlined calls nest at most this deep. Deeper calls are made at run time, and deeper v1 loops refused.
inline constexpr int kDeepestNesting = 100;

// The program's arguments and results are the source's.
std::unique_ptr<Program> Import(const Graph& graph, Source source, DerivedCache& constants);
// The same for a function that is called at run time, by a kernel or by an eager context.
std::unique_ptr<Program> ImportFunction(const Graph& graph, const FunctionAttr& function, bool eager,
                                        DerivedCache& constants);

}  // namespace runnel::ir
