#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runnel/graph.h"

namespace runnel::gradients {

// The body of a function as a graph that can be edited and stored again. Its arguments are _Arg nodes and its results
// _Retval nodes, one for each tensor.
class FunctionGraph {
 public:
  // Without arguments or results. `library` must outlive this.
  explicit FunctionGraph(FunctionLibraryDefinition& library);
  // The function of the library that `call` names, with its attributes.
  FunctionGraph(FunctionLibraryDefinition& library, const NameAttrList& call);

  Graph& graph() { return graph_; }
  const std::string& name() const { return name_; }
  int num_arguments() const { return static_cast<int>(arguments_.size()); }
  int num_results() const { return static_cast<int>(results_.size()); }
  OutputTensor argument(int i) const { return {arguments_[i], 0}; }
  OutputTensor result(int i) const;
  bool is_stateful() const { return stateful_; }

  OutputTensor AddArgument(DataType type);
  void AddResult(OutputTensor value);
  // Makes a control output of every stateful node.
  void DeclareAllEffects();

  // Adds this to the library as a new function, named after the one that it came from and after `role`.
  NameAttrList Store(std::string_view role) const;

 private:
  FunctionLibraryDefinition& library_;
  Graph graph_;
  std::string name_;
  bool stateful_ = false;
  std::vector<Node*> arguments_;
  std::vector<Node*> results_;
  std::vector<Node*> effects_;  // Run on every call, though no result needs them.
};

// The tensor at a data input, which must be connected.
OutputTensor InputOf(const Node& node, int index);
inline DataType TypeOf(OutputTensor tensor) { return BaseType(tensor.node->output_type(tensor.index)); }
inline std::string NameOf(OutputTensor tensor) { return TensorName(tensor.node->name(), tensor.index); }
// The position of an _Arg or _Retval node.
int IndexOf(const Node& node);
// Adds a node and the edges from its data inputs, and names those in its definition.
Node* AddConnectedNode(Graph& graph, NodeDef def, Span<const OutputTensor> inputs);

}  // namespace runnel::gradients
