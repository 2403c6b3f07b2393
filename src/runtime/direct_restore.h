#pragma once

// A saver's restore op nearly always just copies tensors from the checkpoint into variables. Seeing that takes far less
// time than compiling it.

#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "runtime/graph_session.h"

namespace runnel {

struct RestoredVariable {
  const Node* variable;  // Null for a tensor that is read, and so checked, but not assigned.
  std::string key;
  std::string slice;  // As RestoreV2 takes it.
  DataType dtype;
};

// All that running the spec's targets comes to, when its first feed is the checkpoint's prefix. Empty if they do
// anything else.
std::optional<std::vector<RestoredVariable>> TraceRestore(const Graph& graph, const RunSpec& spec);

// Where a restore op reads a variable (part 0), or the keys (0) or values (1) of a table.
struct RestoredPart {
  const Node* node;
  int part;
  std::string key;
  std::string slice;
};

// As much as can be told of what the spec's targets restore, whatever else they do.
std::vector<RestoredPart> TraceRestoredParts(const Graph& graph, const RunSpec& spec);

// Returns false, having changed nothing, if a stored type or shape is not what the graph declares.
bool RestoreDirectly(Span<const RestoredVariable> variables, const CheckpointReader& checkpoint,
                     ResourceManager& resources, ThreadPool& pool);

}  // namespace runnel
