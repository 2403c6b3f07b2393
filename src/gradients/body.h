#pragma once

// The forward computation: the user's graph, and a copy of a function for each call on the way from the xs to the ys.

#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "gradients/function_graph.h"
#include "gradients/layout.h"
#include "ops/shape_refiner.h"

namespace runnel::gradients {

class Body;

// A node that runs functions.
struct Call {
  enum class Kind : uint8_t { kOnce, kBranches, kLoop };
  // The input of the node that argument 0 takes.
  int first_argument() const { return kind == Kind::kBranches ? 1 : 0; }

  Kind kind;
  Node* node;
  Body* caller;
  std::vector<Body*> bodies;  // One for each way. Of a loop, only its body.
};

class Body {
 public:
  // What is known of one tensor.
  struct Slot {
    std::vector<const Edge*> uses;
    bool varies = false;  // With some x.
    // Set if it also affects some y. For a resource, the type of its value.
    DataType gradient_type = DT_INVALID;
  };

  Body(Graph& graph, Span<Node* const> roots);
  Body(std::unique_ptr<FunctionGraph> function, Call& call);

  Graph& graph() const { return graph_; }
  // Both are null for the user's graph.
  FunctionGraph* function() const { return function_.get(); }
  Call* call() const { return call_; }
  FlowLayout& layout() { return layout_; }

  // Only for the nodes that the layout covers.
  Slot& slot(OutputTensor tensor) { return slots_[first_slots_[tensor.node->id()] + tensor.index]; }
  bool Needs(OutputTensor tensor) { return slot(tensor).gradient_type != DT_INVALID; }
  // Null unless the node is a call that some x reaches.
  Call* FindCall(const Node& node);
  // As the shape rules have it. Few gradients ask, so nothing is inferred until one does.
  Shape ShapeOf(OutputTensor tensor) { return shapes().ShapeOf(tensor); }

 private:
  friend class Forward;
  void IndexUses();
  ShapeRefiner& shapes();

  std::unique_ptr<FunctionGraph> function_;
  Graph& graph_;
  Call* call_ = nullptr;
  int depth_ = 0;
  FlowLayout layout_;
  std::vector<size_t> first_slots_;
  std::vector<Slot> slots_;
  std::vector<uint8_t> progress_;  // By node id; see Forward.
  std::unordered_map<const Node*, Call> calls_;
  std::optional<ShapeRefiner> shapes_;
};

// Owns the bodies, and works out which of their tensors need a gradient.
class Forward {
 public:
  // `depth` is how many functions enclose `graph`.
  Forward(Graph& graph, FunctionLibraryDefinition& library, Span<const OutputTensor> ys, Span<const OutputTensor> xs,
          int depth);

  Body& root() { return bodies_.front(); }
  bool Reaches(const Node& node) const { return reaches_[node.id()]; }

 private:
  struct Item {
    Body* body;
    OutputTensor tensor;
    DataType gradient_type;
  };

  void SpreadVariation(Body& body, OutputTensor tensor, const Edge& use);
  void SpreadNeed(Body& body, OutputTensor tensor, DataType gradient_type);
  Call* Expand(Body& body, Node& node);

  FunctionLibraryDefinition& library_;
  std::deque<Body> bodies_;
  std::vector<bool> reaches_;  // Whether some y takes from a node of the root, by id.
  std::vector<Item> pending_;
  int64_t copied_nodes_ = 0;
};

// The function that a node calls once, be it a PartitionedCall or an op that is a function.
std::optional<NameAttrList> CalledFunction(const FunctionLibraryDefinition& library, const Node& node);
const NameAttrList& FunctionAttrOf(const Node& node, std::string_view name);
// Whether tensors of this type have gradients even when no x is an integer.
bool IsContinuous(DataType type);

// GradientFunction, for a node that `depth` functions enclose.
NameAttrList NestedGradientFunction(FunctionLibraryDefinition& library, const NameAttrList& f, DataTypeSlice inputs,
                                    DataTypeSlice outputs, int depth);

}  // namespace runnel::gradients
