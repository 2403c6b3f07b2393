#pragma once

#include <string>
#include <vector>

#include "runnel/node.h"
#include "runnel/proto/meta_graph.pb.h"

namespace runnel {

// A variable, with one value, or a lookup table, with its keys and its values.
struct SavedState {
  const Node* node;
  std::vector<std::string> keys;  // In the checkpoint.
  std::vector<Tensor> values;
  std::string slice;  // As SaveV2 takes it, for a variable that is part of a larger one.
};

// Adds to the MetaGraphDef's graph the nodes that save and restore the state, and describes them as its saver. Unless
// it already lists its variables, it then does.
void AddSaver(Span<const SavedState> states, MetaGraphDef& def);

}  // namespace runnel
