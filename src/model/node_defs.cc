#include "model/node_defs.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "runnel/tensor_id.h"

namespace runnel {

std::string_view NodeOfInput(std::string_view input) {
  if (IsControlInput(input)) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

const AttrValue& AttrOf(const NodeDef& node, const std::string& name) {
  const auto found = node.attr().find(name);
  return found != node.attr().end() ? found->second : AttrValue::default_instance();
}

NodeIndex::NodeIndex(const NodeDefs& nodes) {
  for (const NodeDef& node : nodes) nodes_.emplace(node.name(), &node);
}

const NodeDef* NodeIndex::Find(std::string_view input) const {
  const auto found = nodes_.find(NodeOfInput(input));
  return found != nodes_.end() ? found->second : nullptr;
}

std::vector<const NodeDef*> NodeIndex::Needed(Span<const TensorSpec> outputs, Span<const TensorSpec> fed) const {
  std::set<TensorId> given;
  for (const TensorSpec& input : fed) given.insert(ParseTensorName(input.tensor));
  std::vector<const NodeDef*> needed;
  std::unordered_set<const NodeDef*> seen;
  std::vector<std::pair<const NodeDef*, int>> path;  // With the next input to visit.
  const auto visit = [&](std::string_view input) {
    const NodeDef* node = Find(input);
    if (node != nullptr && !given.contains(ParseTensorName(input)) && seen.insert(node).second)
      path.emplace_back(node, 0);
  };
  for (const TensorSpec& output : outputs) {
    for (visit(output.tensor); !path.empty();) {
      auto& [node, next] = path.back();
      if (next < node->input_size()) {
        visit(node->input(next++));
      } else {
        needed.push_back(node);
        path.pop_back();
      }
    }
  }
  return needed;
}

FunctionIndex::FunctionIndex(const FunctionDefLibrary& library) {
  for (const FunctionDef& function : library.function()) functions_.emplace(function.signature().name(), &function);
}

const FunctionDef* FunctionIndex::Find(std::string_view name) const {
  const auto found = functions_.find(name);
  return found != functions_.end() ? found->second : nullptr;
}

std::vector<const FunctionDef*> FunctionIndex::Needed(std::vector<const NodeDef*> nodes) const {
  std::vector<const FunctionDef*> needed;
  std::unordered_set<const FunctionDef*> seen;
  const auto visit = [&](std::string_view name) {
    const FunctionDef* function = Find(name);
    if (function == nullptr || !seen.insert(function).second) return;
    needed.push_back(function);
    for (const NodeDef& node : function->node_def()) nodes.push_back(&node);
  };
  while (!nodes.empty()) {
    const NodeDef& node = *nodes.back();
    nodes.pop_back();
    visit(node.op());
    for (const auto& [name, value] : node.attr()) {
      if (value.has_func()) visit(value.func().name());
      for (const NameAttrList& function : value.list().func()) visit(function.name());
    }
  }
  // Attributes come in no fixed order.
  std::sort(needed.begin(), needed.end(),
            [](const FunctionDef* a, const FunctionDef* b) { return a->signature().name() < b->signature().name(); });
  return needed;
}

}  // namespace runnel
