#pragma once

// Gradients that Python attached to nodes, by tf.custom_gradient or gradient_override_map. A node holds only a name. A
// SavedModel may also hold the function, and its object graph says what that function captures.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/gradient_context.h"
#include "runnel/graph.h"
#include "runnel/proto/saved_object_graph.pb.h"

namespace runnel::gradients {

class Region;

// The name of the gradient that replaces that of the node's op; empty if there is none.
std::string_view CustomGradientName(const Node& node);

class CustomGradients {
 public:
  // The function takes the gradients of the node's outputs, and then `captures`.
  struct Function {
    const OpDef* signature;
    std::vector<Expr> captures;
    std::vector<int> inputs;  // For each result, the input of the node whose gradient it is.
  };

  explicit CustomGradients(const FunctionLibraryDefinition& library) : library_(library) {}

  // Of a node of the region. UNIMPLEMENTED unless the model holds all that is needed.
  Function Find(Region& region, const Node& node);

 private:
  // Null if the library has none.
  const SavedObjectGraph* objects();
  Expr Capture(Region& region, int object);

  const FunctionLibraryDefinition& library_;
  std::optional<SavedObjectGraph> objects_;
};

}  // namespace runnel::gradients
