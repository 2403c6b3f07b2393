#pragma once

#include <vector>

#include "compiler/matching.h"

namespace runnel::ir {

// Collects Map ops that each take the result of the one before, as a program whose operand 0 is what the first takes.
class LinearProgram {
 public:
  struct Operand {
    Value* value;
    const Op* user;
  };

  // The operands that it adds are numbered from `first_operand` on.
  explicit LinearProgram(int first_operand = 1) : first_operand_(first_operand) {}

  // Whether each step of `op` takes the running value once, which starts as this input.
  static bool Takes(const Op& op, int input);
  // It must. In a binary step that value becomes the first operand.
  void Append(const Op& op, int input);

  MapProgram program;
  std::vector<Operand> operands;

 private:
  int first_operand_;
};

}  // namespace runnel::ir
