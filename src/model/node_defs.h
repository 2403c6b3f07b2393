#pragma once

// Finding one's way among NodeDefs. Unlike a Graph, this works whether or not their ops are known.

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "graph/op_kinds.h"
#include "runnel/model.h"
#include "runnel/proto/graph.pb.h"

namespace runnel {

using NodeDefs = google::protobuf::RepeatedPtrField<NodeDef>;

// The node that an input names, in a graph ("^a", "a:1") or in a function ("a:output:1").
std::string_view NodeOfInput(std::string_view input);
inline bool IsControlInput(std::string_view input) { return input.starts_with('^'); }
// An empty value if there is none.
const AttrValue& AttrOf(const NodeDef& node, const std::string& name);

// Borrows the nodes, whose names must stay as they are.
class NodeIndex {
 public:
  explicit NodeIndex(const NodeDefs& nodes);

  // The node that an input names, or null.
  const NodeDef* Find(std::string_view input) const;
  // The nodes that these tensors need, short of the fed ones. Outside of loops each comes after its inputs.
  std::vector<const NodeDef*> Needed(Span<const TensorSpec> outputs, Span<const TensorSpec> fed = {}) const;

 private:
  std::unordered_map<std::string_view, const NodeDef*> nodes_;
};

// Borrows the library.
class FunctionIndex {
 public:
  explicit FunctionIndex(const FunctionDefLibrary& library);

  // Null if there is none.
  const FunctionDef* Find(std::string_view name) const;
  // The functions that these nodes may call, directly or not.
  std::vector<const FunctionDef*> Needed(std::vector<const NodeDef*> nodes) const;

 private:
  std::unordered_map<std::string_view, const FunctionDef*> functions_;
};

}  // namespace runnel
