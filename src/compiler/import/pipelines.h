#pragma once

// An iterator calls functions that other nodes named, perhaps in another run. Whether it can change a variable is
// therefore a question about all the datasets of a graph.

#include <optional>
#include <string_view>

namespace runnel {
class Graph;
}  // namespace runnel

namespace runnel::ir {

class Program;

// A bool that the importer gives each op for which IsPipelineOp holds.
inline constexpr std::string_view kPipelineAssignsAttr = "_pipeline_assigns";

// Whether the op gives a dataset a function, or takes elements from a dataset.
bool IsPipelineOp(std::string_view op);
// Whether a function of any dataset in the graph or its library might change a resource, or wait for another run.
bool PipelinesMayAssign(const Graph& graph);
// That answer as it was when the program was imported. Nothing if the program has no such op.
std::optional<bool> PipelinesAssignIn(Program& program);

}  // namespace runnel::ir
