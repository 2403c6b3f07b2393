#pragma once

// The part of a graph or of a function that must run, decoded and checked. Everything here throws StatusError.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/attrs.h"
#include "ops/object_cache.h"

namespace runnel {
class Graph;
class Node;
}  // namespace runnel

namespace runnel::ir {

struct SourceOutput {
  static constexpr int kArgument = -1;
  int node;  // Or kArgument, for a feed or an argument.
  int index;
};

struct SourceNode {
  bool is(std::string_view name) const { return op == name; }
  // Also holds for the op's reference form.
  bool is_any(std::string_view name) const { return op == name || (op.starts_with("Ref") && op.substr(3) == name); }

  // Borrowed from the graph.
  std::string_view name;
  std::string_view op;
  bool stateful = false;
  bool calls_function = false;  // The op is the name of a function.
  Attrs attrs;
  std::shared_ptr<const void> holder;  // Lets the session's other programs find a Const's value.
  std::vector<DataType> input_types;
  std::vector<DataType> output_types;
  std::vector<SourceOutput> inputs;
  std::vector<int> controls;
};

struct Source {
  std::vector<SourceNode> nodes;
  std::vector<DataType> argument_types;
  std::vector<SourceOutput> results;
  std::vector<DataType> result_types;
  std::vector<int> targets;
};

struct GraphOutput {
  const Node* node;
  int index;
};

// What `fetches` and `targets` need, given `feeds`. All of them are valid parts of the graph.
Source SourceOfGraph(const Graph& graph, Span<const GraphOutput> feeds, Span<const GraphOutput> fetches,
                     Span<const Node* const> targets, DerivedCache& constants);

// Which stateful ops of a function run although nothing needs them: all, or only its control outputs.
enum class Effects : uint8_t { kAll, kDeclared };
// What the function's results and effects need.
Source SourceOfFunction(const Graph& graph, const FunctionAttr& function, DerivedCache& constants,
                        Effects effects = Effects::kAll);

}  // namespace runnel::ir
