#pragma once

// What the tests of the matrix and convolution kernels share: seeded data and slow references in double precision.

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <vector>

#include "simd/conv.h"

namespace runnel::simd::test {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

class Dice {
 public:
  explicit Dice(uint64_t seed) : bits_(seed) {}

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) { return low + static_cast<int64_t>(bits_() % (high - low + 1)); }
  bool OneIn(int64_t n) { return Between(1, n) == 1; }
  // In [-1, 1).
  Floats Values(int64_t count);

 private:
  std::mt19937_64 bits_;
};

// An epilogue of a random kind, with its arrays.
class RandomEpilogue {
 public:
  RandomEpilogue(Dice& dice, int64_t count, int64_t columns, bool with_residual = true);
  RandomEpilogue(const RandomEpilogue&) = delete;

  const Epilogue& get() const { return epilogue_; }
  // On dense rows of sums.
  Doubles Apply(Doubles sums) const;

 private:
  std::vector<Floats> operands_;
  std::vector<ColumnStep> steps_;
  Floats slopes_;
  Floats residual_;
  Epilogue epilogue_;
};

Doubles MatrixReference(const Floats& a, bool turn_a, const Floats& b, bool turn_b, int64_t rows, int64_t depth,
                        int64_t columns);

// The output, and the gradients for a given gradient of the output.
struct ConvReference {
  ConvReference(const ConvShape& shape, const Floats& input, const Floats& filter, const Floats& output_gradient = {});

  Doubles output;
  Doubles input_gradient;
  Doubles filter_gradient;
};

// Pads both ends by random amounts.
ConvAxis RandomAxis(Dice& dice, int64_t input, int64_t size, int64_t stride = 1, int64_t dilation = 1);

// Calls `compute` with one thread and with several. The results must be equal to each other and near `want`.
void ExpectOnAnyPool(const Doubles& want, double tolerance, FunctionRef<Floats(ThreadPool&)> compute);
// Calls `body` under each instruction set that this machine has, with the same dice, until it fails.
void ForEachIsa(int rounds, FunctionRef<void(Dice&)> body);

}  // namespace runnel::simd::test
