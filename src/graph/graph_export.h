#pragma once

#include "runnel/graph.h"

namespace runnel {

// What Graph::ToGraphDef gives, for serializing. It borrows most of the graph's NodeDefs, weights and all, so it is
// valid only while the graph is unchanged.
const GraphDef& BorrowGraphDef(const Graph& graph, google::protobuf::Arena& arena);

}  // namespace runnel
