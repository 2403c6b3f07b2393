#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "ops/fused/fused.h"

namespace runnel {

// Runs the steps of an ElementwisePlan over blocks so small that what lies between them stays in L1. Immutable.
class BlockProgram {
 public:
  // repeats(i) says whether view i is one element that stands for all of a block.
  BlockProgram(const ElementwisePlan& plan, int views, FunctionRef<bool(int)> repeats);

  // What 16 elements cost.
  static int64_t Cycles(const ElementwisePlan& plan);
  // Computes elements [at, at + count) of the outputs, from operands that point at the first of those.
  void Run(const void* const* operands, float* const* outputs, int64_t at, int64_t count) const;

 private:
  // Half of the smallest first-level cache.
  static constexpr int64_t kBufferFloats = 4096;
  struct Instruction {
    simd::ElementLoop loop;
    int a;
    int b;
    int output = -1;  // If it is none, the result goes to `buffer`.
    int buffer = 0;
    bool repeats = false;
  };

  std::vector<Instruction> instructions_;
  std::vector<int64_t> view_steps_;
  int64_t block_;
};

}  // namespace runnel
