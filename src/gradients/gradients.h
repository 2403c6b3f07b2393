#pragma once

// Reverse-mode differentiation of a graph. Everything here throws StatusError; see docs/gradients.md.

#include <string>
#include <string_view>
#include <vector>

#include "runnel/graph.h"

namespace runnel {

struct GradientRequest {
  std::vector<OutputTensor> ys;
  std::vector<OutputTensor> xs;
  // The gradient that each y starts with. If empty, ones.
  std::vector<OutputTensor> seeds;
  // Goes before the name of every new node, with a slash; see UnusedPrefix.
  std::string prefix;
  // For the new nodes. Those outside loops also wait for `after`.
  std::string device;
  std::vector<Node*> after;
};

// `wanted`, or that with the lowest number after it, such that no node has it as its name or before a slash.
std::string UnusedPrefix(const Graph& graph, std::string_view wanted);

// Adds nodes that compute the gradient of the sum of the ys for each x. An x whose every path is stopped gets one
// without a node, and an x with no path at all is INVALID_ARGUMENT. Calls, conditionals and loops on the way gain
// outputs for the values that their gradients need. A gradient that is missing or refused leaves the nodes as they
// were.
std::vector<OutputTensor> AddGradients(Graph& graph, const GradientRequest& request);

// The function that a SymbolicGradient node calls: from the inputs of `f`, which is a function or an op, and the
// gradients of its outputs, to the gradients of its inputs. It is added to `library` unless that already names one.
NameAttrList GradientFunction(FunctionLibraryDefinition& library, const NameAttrList& f, DataTypeSlice inputs,
                              DataTypeSlice outputs);

}  // namespace runnel
