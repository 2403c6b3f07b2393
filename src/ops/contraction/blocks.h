#pragma once

// The ops that the compiler makes of a fused convolution and its neighbours. All is as in fused.h, but the filters are
// constant, the shapes known and nothing empty. A residual is again the last input.
//
//   _Bottleneck    input, depthwise filter, [expanding filter], [projecting filter] -> output, [means]
//       Has the depthwise convolution's attributes, and the epilogue of each 1x1 convolution that it includes. With a
//       second output it has no projection, and gives the mean of each channel as [batch, channels].
//   _GatedConv2D   input, 1x1 filter, gates [batch, 1, 1, channels]
//       Convolves input * gates.
//   _JoinedConv2D  first input, filter, further inputs...
//       Convolves the inputs as if they had been concatenated along their channels.

#include <string_view>

namespace runnel {

inline constexpr std::string_view kBottleneck = "_Bottleneck";
inline constexpr std::string_view kGatedConv2D = "_GatedConv2D";
inline constexpr std::string_view kJoinedConv2D = "_JoinedConv2D";
inline constexpr std::string_view kExpandAttr = "expand";
inline constexpr std::string_view kProjectAttr = "project";

}  // namespace runnel
