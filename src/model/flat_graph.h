#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "model/node_defs.h"

namespace runnel {

// The part of a graph that one signature needs, with calls inlined, so that it can be drawn or frozen. The inputs are
// Placeholders, and each output is an Identity that is named after it where that name is free.
class FlatGraph {
 public:
  FlatGraph(const GraphDef& source, ModelSignature signature);

  // With this graph's tensors.
  const ModelSignature& signature() const { return signature_; }
  GraphDef& def() { return def_; }
  // A node whose name is `name`, or starts with it. Other nodes stay where they are.
  NodeDef& AddNode(std::string_view name, std::string_view op);
  // Removes what has no effect on the outputs (most Identity nodes and control edges, unused nodes and functions), and
  // puts the nodes in order.
  void Simplify();

 private:
  std::string UniqueName(std::string_view name);
  void CutAtInputs();
  void Inline(NodeDef& call, const FunctionDef& function, const FunctionIndex& functions, bool has_frames);
  void DropIdleControlEdges();
  void BypassIdentities();
  void Prune();

  GraphDef def_;
  ModelSignature signature_;
  std::unordered_map<std::string, int> names_;  // With the last number given to a namesake.
};

// Null if it is neither an op nor a function.
const OpDef* SignatureOfOp(const NodeDef& node, const FunctionIndex& functions);

}  // namespace runnel
