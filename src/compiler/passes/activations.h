#pragma once

// Recognises the activations that graphs spell out in several ops: swish, hard swish, GELU, PReLU and leaky ReLU. It
// works the ops out symbolically, so their order and the way in which constants are split do not matter. Algebra knows
// nothing of rounding, NaN or infinity, so what it finds is then tried on numbers beside the ops themselves.

#include <optional>
#include <vector>

#include "compiler/rewriter.h"
#include "simd/gemm_activation.h"

namespace runnel::ir {

struct SpelledActivation {
  simd::Activation kind;
  std::vector<float> slopes;  // For kPrelu: one, or one for each index of the last axis.
  std::vector<Op*> ops;       // The last gives the result; nothing else reads `x` or what the others give.
};

// `x` is a float of known rank that an op produces.
std::optional<SpelledActivation> FindSpelledActivation(const Value* x, KernelEnvironment& environment);

}  // namespace runnel::ir
