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
  if (prefix_.ends_with('/')) prefix_.pop_back();
  for (const auto& [from, to] : options.input_map) existing_[to.node()];
  for (const std::string& name : options.control_dependencies) existing_[name];
  // A program may import many small graphs, each under a prefix, so the graph is searched only where it must be.
  const bool may_clash = prefix_.empty() || uniquify_ || options.uniquify_prefix;
  if (may_clash || !existing_.empty()) {
    for (Node* node : graph.op_nodes()) {
      if (const auto wanted = existing_.find(node->name()); wanted != existing_.end()) wanted->second.push_back(node);
      if (may_clash && node->name().starts_with(prefix_)) AddWithScopes(node->name(), taken_in_graph_);
    }
  }
  if (uniquify_) {
    for (const NodeDef& node : def.node()) AddWithScopes(node.name(), taken_in_def_);
  }
  if (options.prefix.empty()) return;
  Require(IsValidNodeName(prefix_), "the prefix '{}' would make invalid node names", options.prefix);
  if (options.uniquify_prefix && taken_in_graph_.contains(prefix_)) prefix_ = Numbered(prefix_);
  prefix_ += '/';
}

Node* ImportNames::Existing(std::string_view name, std::string_view role) const {
  const std::vector<Node*>& nodes = existing_.at(name);
  Require(nodes.size() == 1, "'{}' in {} must name one node of the graph, but names {}", name, role, nodes.size());
  return nodes[0];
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
