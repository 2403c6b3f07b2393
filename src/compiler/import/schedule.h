#pragma once

#include <vector>

#include "compiler/import/source.h"

namespace runnel::ir {

// The top level of a source, or one of its v1 loops. Nodes go by their position in the source.
struct Frame {
  struct Item {
    bool is_frame;
    int index;
  };

  std::string_view name;
  int parent = -1;
  std::vector<Item> order;  // Its nodes and inner frames as they run. Enter belongs outside, Exit inside.
  std::vector<int> enters;
  std::vector<int> exits;
  std::vector<int> next_iterations;
};

// Finds the frames, of which the first is the top level, and orders each. Where edges leave a choice, a node runs just
// before it is needed, but writes wait for all else that can run, and ops that may block wait for the writes.
// INVALID_ARGUMENT for a cycle, or an edge that crosses frames.
std::vector<Frame> Schedule(const Source& source);

}  // namespace runnel::ir
