#pragma once

// From the nodes of a graph or the steps of a plan to boxes and arrows that a person can follow.

#include <string>
#include <vector>

#include "cli/options.h"

namespace runnel::cli {

struct Diagram {
  // One node, or all those of a scope.
  struct Part {
    std::string name;
    std::vector<std::string> ops;
    std::vector<PartialTensorShape> weights;
    int64_t fused_nodes = 0;
  };
  struct Box {
    enum Kind { kInput, kOutput, kWork } kind = kWork;
    std::vector<Part> parts;  // Each feeds only the next.
  };
  struct Arrow {
    int from;
    int to;
    PartialTensorShape shape;
  };

  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
};

// Takes steps as Model::Outline gives them, with each `index` its place. Those that no input reaches become the
// weights of the steps that use them.
Diagram MakeDiagram(const std::vector<ModelStep>& steps, const Options& options);

// In Graphviz's language.
std::string ToDot(const Diagram& diagram);

}  // namespace runnel::cli
