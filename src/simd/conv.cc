// Chooses how a convolution is computed. The choice decides the rounding, so it never looks at the number of threads.

#include "simd/conv.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace runnel::simd {
namespace {

bool WinogradAllowed() {
  const char* setting = std::getenv("RUNNEL_WINOGRAD");
  return setting == nullptr || std::string_view(setting) != "0";
}

bool SuitsWinograd(const ConvShape& shape) {
  const auto suits = [](const ConvAxis& axis) { return axis.size == 3 && axis.stride == 1 && axis.dilation == 1; };
  return shape.groups == 1 && shape.IsPlanar() && suits(shape.height()) && suits(shape.width());
}

// The time of a 3x3 convolution in vector multiply-adds; a tile of 1 is the direct method.
double CostOf(const ConvShape& shape, int tile) {
  // Reading a vector of weights from memory takes about as long as this many multiply-adds, and overlaps with them.
  constexpr double kWeightCost = 16;
  // Transforming one of a tile's points, with the trip to L2 and back.
  constexpr double kTransformCost = 9;
  const auto points = static_cast<double>((tile + 2) * (tile + 2));
  const auto tiles =
      static_cast<double>(shape.batch * DivideUp(shape.height().output, tile) * DivideUp(shape.width().output, tile));
  const auto in_vectors = static_cast<double>(DivideUp(shape.in_channels, VectorWidth()));
  const auto out_vectors = static_cast<double>(DivideUp(shape.out_channels, VectorWidth()));
  const double products = static_cast<double>(shape.in_channels) * out_vectors * std::max(tiles, kWeightCost);
  return points * (products + (tile > 1 ? tiles * kTransformCost * (in_vectors + 2 * out_vectors) : 0));
}

}  // namespace

std::unique_ptr<Convolver> ChooseConvolver(const ConvShape& shape, bool packed_once) {
  if (shape.IsDepthwise()) return DepthwiseConvolver(shape);
  if (packed_once && SuitsWinograd(shape) && WinogradAllowed()) {
    const int tile = CostOf(shape, 4) < CostOf(shape, 2) ? 4 : 2;
    // A narrow win is not worth the accuracy and the memory.
    if (CostOf(shape, tile) < 0.8 * CostOf(shape, 1)) return WinogradConvolver(shape, tile);
  }
  return DirectConvolver(shape, false);
}

std::unique_ptr<Convolver> ChooseTransposedConvolver(const ConvShape& shape) {
  return shape.IsDepthwise() ? TransposedDepthwiseConvolver(shape) : DirectConvolver(shape, true);
}

}  // namespace runnel::simd
