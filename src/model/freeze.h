#pragma once

#include <vector>

#include "model/flat_graph.h"

namespace runnel {

// Runs a new node, in the loaded model, on the variable or table that `state` stands for. Returns its outputs.
using StateReader = FunctionRef<std::vector<Tensor>(const NodeDef& state, NodeDef reader)>;

// Turns the graph's variables into constants, and has its tables fill themselves from constants.
void FreezeState(FlatGraph& graph, StateReader read);

}  // namespace runnel
