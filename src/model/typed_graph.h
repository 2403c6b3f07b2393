#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "model/node_defs.h"
#include "runnel/graph_import.h"
#include "runnel/model.h"

namespace runnel {

// The types and shapes of a GraphDef's tensors. The GraphDef is borrowed, and imported when first needed.
class TypedGraph {
 public:
  explicit TypedGraph(const GraphDef& def);
  ~TypedGraph();

  // Throws if the graph cannot be imported.
  const std::shared_ptr<Graph>& graph();
  // The spec is named as `tensor` is. What cannot be worked out, as in a graph with unknown ops, is left unknown.
  TensorSpec Describe(std::string_view tensor);
  // 1 if that is not known.
  int CountOutputs(const std::string& node);

 private:
  void Import();

  const GraphDef& def_;
  std::optional<Status> imported_;
  std::shared_ptr<Graph> graph_;
  NodeNameIndex nodes_;
  std::unique_ptr<ShapeRefiner> shapes_;
  std::optional<NodeIndex> defs_;  // Only if the import failed.
};

}  // namespace runnel
