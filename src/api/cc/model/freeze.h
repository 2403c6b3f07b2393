#pragma once

#include <vector>

#include "api/cc/model/flat_graph.h"

namespace runnel {

// Runs a new node on output 0 of a node of the loaded model, and returns its outputs.
using StateReader = FunctionRef<std::vector<Tensor>(NodeDef reader)>;

// Turns the graph's variables into constants, and has its tables fill themselves from constants.
void FreezeState(FlatGraph& graph, StateReader read);

}  // namespace runnel
