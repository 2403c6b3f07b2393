#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "ops/core/map_program.h"

namespace runnel {

// Runs a MapProgram over blocks so small that what lies between its steps stays in L1. Immutable.
class BlockProgram {
 public:
  // repeats(i) says whether operand i is one element that stands for all of a block.
  BlockProgram(const MapProgram& program, int operands, FunctionRef<bool(int)> repeats);

  // What 16 elements cost.
  static int64_t Cycles(const MapProgram& program);
  // Computes elements [at, at + count) of the outputs, from operands that point at the first of those.
  void Run(const void* const* operands, float* const* outputs, int64_t at, int64_t count) const;

 private:
  // Half of the smallest first-level cache.
  static constexpr int64_t kBufferFloats = 4096;
  // Places are numbered: the operands, the numbers, and then the results of the instructions.
  static constexpr int kMaxPlaces = MapProgram::kMaxOperands + 3 * MapProgram::kMaxSteps;
  struct Instruction {
    simd::ElementLoop loop = nullptr;  // Null for a select.
    int a = 0;
    int b = 0;
    int mask = 0;
    int output = -1;  // If it is none, the result goes to `buffer`.
    int buffer = 0;
    bool repeats = false;
  };

  void Select(const Instruction& step, const void* const* places, float* out, int64_t count) const;

  int operands_;
  std::vector<float> numbers_;
  std::vector<Instruction> instructions_;
  std::vector<uint8_t> element_bytes_;  // By place; 0 where one element stands for all.
  int64_t block_;
};

}  // namespace runnel
