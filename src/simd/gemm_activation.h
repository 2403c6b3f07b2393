#pragma once

#include <cstdint>

namespace runnel::simd {

// What a matrix product or a convolution can apply to its results before it stores them.
enum class Activation : uint8_t {
  kNone,
  kClamp,      // min(max(x, alpha), beta): Relu is (0, infinity) and Relu6 (0, 6). NaN stays NaN.
  kLeakyRelu,  // x > 0 ? x : alpha * x
  kPrelu,      // x > 0 ? x : slopes[c] * x
  kSigmoid,
  kTanh,
  kSwish,      // x * sigmoid(x)
  kHardSwish,  // x * min(max(x + 3, 0), 6) / 6
  kGelu,       // With erf.
  kGeluTanh,
  kElu,  // x > 0 ? x : exp(x) - 1
};

}  // namespace runnel::simd
