#pragma once

// An iterator calls functions that other nodes named, perhaps in another run. Whether it can change a variable is
// therefore a question about all the datasets of a graph.

#include <string_view>

namespace runnel {
class Graph;
}  // namespace runnel

namespace runnel::ir {

// A bool that the importer gives each op for which IsPipelineOp holds.
inline constexpr std::string_view kPipelineAssignsAttr = "_pipeline_assigns";

// Whether the op makes or reads a dataset, or moves an iterator.
bool IsPipelineOp(std::string_view op);
// Whether a function of any dataset in the graph or its library might change a resource, or wait for another run.
bool PipelinesMayAssign(const Graph& graph);

}  // namespace runnel::ir
