#pragma once

// Builds a loop out of Enter, Merge, LoopCond, Switch, NextIteration and Exit nodes, for both the C and the C++ API.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runnel/node_builder.h"

namespace runnel {

struct WhileLoopSpec {
  std::string frame_name;
  std::vector<OutputTensor> inputs;
  // These add the condition and the body. Whatever they add that depends on no variable must have `pivot` as a control
  // input, which puts it inside the loop.
  std::function<OutputTensor(const std::vector<OutputTensor>& variables, Node* pivot)> condition;
  std::function<std::vector<OutputTensor>(const std::vector<OutputTensor>& variables, Node* pivot)> body;
  // An unused name for one of the loop's own nodes.
  std::function<std::string(std::string_view op)> name_for;
  // Adds one of the loop's own nodes to the graph. If empty, the builder is just finalized.
  std::function<Node*(NodeBuilder& builder)> add_node;
  bool create_context = true;
};

struct WhileLoopNodes {
  std::vector<OutputTensor> outputs;
  OutputTensor condition;  // Of the LoopCond node.
};

// Throws StatusError, as the spec's functions may. The nodes that were added by then stay in the graph.
WhileLoopNodes AddWhileLoop(Graph& graph, const WhileLoopSpec& spec);

}  // namespace runnel
