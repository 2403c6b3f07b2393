#pragma once

// A pass is one file in passes/ that registers itself:  const Pass kPass("fuse_things", Stage::kPatterns, Run);
// Passes see the program for one set of feed shapes, with variables speculated, constants folded and facts inferred.
// Shapes may still be partial. Unused ops are removed after each pass.

#include <string_view>
#include <vector>

#include "compiler/rewriter.h"

namespace runnel::ir {

// Passes run stage by stage, and by name within a stage.
enum class Stage : int {
  kSimplify,     // Fewer and more uniform ops, without regard to the machine.
  kLoops,        // Work moved out of loops.
  kPatterns,     // Many ops that are one kernel: layer norm, attention.
  kEpilogues,    // Cheap ops folded into the convolution or product before them.
  kBlocks,       // Fused ops joined with each other.
  kElementwise,  // What is left of the elementwise ops, in chains.
  kLayout,       // Copies avoided.
};

class Pass {
 public:
  Pass(std::string_view name, Stage stage, void (*run)(Rewriter&)) noexcept;
  // In the order in which they run.
  static std::vector<const Pass*> All();

  const std::string_view name;
  const Stage stage;
  void (*const run)(Rewriter&);

 private:
  const Pass* next_;
};

}  // namespace runnel::ir
