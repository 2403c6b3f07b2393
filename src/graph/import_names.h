#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runnel/graph_import.h"

namespace runnel {

// Chooses the names that imported nodes get among those of a graph. It borrows from all its arguments.
class ImportNames {
 public:
  // Throws if the prefix is not a valid name.
  ImportNames(const ImportGraphDefOptions& options, const Graph& graph, const GraphDef& def);

  // Throws unless the graph has exactly one node of this name, which the option `role` has.
  Node* Existing(std::string_view name, std::string_view role) const;
  // Ends in a slash, unless it is empty.
  const std::string& prefix() const { return prefix_; }
  // Whether NameFor may ever change a name.
  bool renames() const { return !prefix_.empty() || uniquify_; }
  // Throws if the name clashes and may not be changed.
  std::string NameFor(const std::string& name);

 private:
  std::string Numbered(std::string_view name);

  std::unordered_map<std::string_view, std::vector<Node*>> existing_;  // For the names in the options.
  // Names with all their scopes: "a/b" takes "a" too.
  std::unordered_set<std::string_view> taken_in_graph_;
  std::unordered_set<std::string_view> taken_in_def_;
  std::unordered_set<std::string> given_;
  std::string prefix_;
  bool uniquify_;
};

}  // namespace runnel
