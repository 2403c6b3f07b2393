#pragma once

// For tests of ops with effects.

#include <string>

#include "base/error.h"
#include "support/testing.h"

namespace runnel::test {

inline Status StatusOfRun(TestGraph& graph, const std::string& target) {
  return Catch([&] { graph.Run({}, {}, {target}); });
}

inline void RunTarget(TestGraph& graph, const std::string& target) { graph.Run({}, {}, {target}); }

// A resource variable that already has its value.
inline std::string NewVariable(TestGraph& graph, const Tensor& value) {
  const std::string handle = graph.Op("VarHandleOp", {}, {{"dtype", value.dtype()}, {"shape", value.shape()}});
  RunTarget(graph, graph.Op("AssignVariableOp", {handle, graph.Constant(value)}));
  return handle;
}

inline Tensor ValueOf(TestGraph& graph, const std::string& variable, DataType type) {
  return graph.Fetch(graph.Op("ReadVariableOp", {variable}, {{"dtype", type}}));
}

}  // namespace runnel::test
