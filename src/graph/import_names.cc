#include "graph/import_names.h"

#include "base/error.h"

namespace runnel {
namespace {

void AddWithScopes(std::string_view name, std::unordered_set<std::string_view>& names) {
  for (size_t end = name.size(); end != std::string_view::npos && end > 0; end = name.rfind('/', end - 1)) {
    if (!names.insert(name.substr(0, end)).second) return;
  }
}

}  // namespace

ImportNames::ImportNames(const ImportGraphDefOptions& options, const Graph& graph, const GraphDef& def)
    : prefix_(options.prefix), uniquify_(options.uniquify_names && graph.num_op_nodes() > 0) {
  for (Node* node : graph.op_nodes()) {
    if (!existing_.emplace(node->name(), node).second) existing_[node->name()] = nullptr;
    AddWithScopes(node->name(), taken_in_graph_);
  }
  if (uniquify_) {
    for (const NodeDef& node : def.node()) AddWithScopes(node.name(), taken_in_def_);
  }
  if (prefix_.empty()) return;
  if (prefix_.ends_with('/')) prefix_.pop_back();
  Require(IsValidNodeName(prefix_), "the prefix '{}' would make invalid node names", options.prefix);
  if (options.uniquify_prefix && taken_in_graph_.contains(prefix_)) prefix_ = Numbered(prefix_);
  prefix_ += '/';
}

Node* ImportNames::Existing(std::string_view name, std::string_view role) const {
  const auto found = existing_.find(name);
  Require(found != existing_.end(), "node '{}' in {} is not in the graph", name, role);
  Require(found->second != nullptr, "node '{}' in {} is ambiguous: several have that name", name, role);
  return found->second;
}

std::string ImportNames::Numbered(std::string_view name) {
  for (int number = 1;; ++number) {
    std::string candidate = Format("{}_{}", name, number);
    if (!taken_in_graph_.contains(candidate) && !taken_in_def_.contains(candidate) && given_.insert(candidate).second)
      return candidate;
  }
}

std::string ImportNames::NameFor(const std::string& name) {
  std::string wanted = prefix_ + name;
  if (!taken_in_graph_.contains(wanted)) return wanted;
  if (uniquify_) return Numbered(wanted);
  // TensorFlow lets one prefix be used twice, and programs rely on it.
  Require(!prefix_.empty(), "the graph already uses the name '{}'; import under a prefix or uniquify the names", name);
  return wanted;
}

}  // namespace runnel
