#pragma once

// The contractions that the compiler makes. They are float and NHWC only, have no signature and no gradient, and carry
// the plain op's attributes (defaults included) plus "epilogue", an Opaque FusedEpilogue.
//
//   _WholeMatMul               a [..., K] (a matrix if transpose_a), b (a matrix)   -> [..., N]
//   _WholeConv2D               input, filter
//   _WholeDepthwiseConv2D      input, filter
//   _WholeConv2DBackpropInput  input_sizes, filter, out_backprop
//
// Each takes one more input, last, unless `residual` is kNone: a tensor of exactly the output's shape. The weights need
// not be constant. Missing transpose_a, transpose_b, dilations, explicit_paddings and data_format take their defaults.
// The convolutions take any explicit padding, so a Pad of zeros can always be folded into them.

#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/attrs.h"
#include "runnel/tensor.h"
#include "simd/gemm_activation.h"

namespace runnel {

inline constexpr std::string_view kFusedMatMul = "_WholeMatMul";
inline constexpr std::string_view kFusedConv2D = "_WholeConv2D";
inline constexpr std::string_view kFusedDepthwiseConv2D = "_WholeDepthwiseConv2D";
inline constexpr std::string_view kFusedConv2DBackpropInput = "_WholeConv2DBackpropInput";
inline constexpr std::string_view kEpilogueAttr = "epilogue";

// With c the index along the output's last dimension:
//   y = clamp(activation(steps(sum) [+ residual]) [+ residual], min, max)
struct FusedEpilogue {
  enum class Residual : uint8_t { kNone, kBeforeActivation, kAfterActivation };

  struct Step {
    simd::ColumnStep::Kind kind;
    Tensor values;  // Floats: one for all channels, or one a channel.
  };

  std::vector<Step> steps;
  Tensor slopes;  // For kPrelu.

  simd::Activation activation = simd::Activation::kNone;
  float alpha = 0;
  float beta = 0;
  Residual residual = Residual::kNone;
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
};

inline Attr EpilogueAttr(FusedEpilogue epilogue) {
  return Attr::Opaque(std::move(epilogue));
}

}  // namespace runnel
