#pragma once

// The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3). A tile of 2 has 4x4 points and a tile of 4 has 6x6. Each
// point has a plane of its own, `plane_stride` floats from the last, in which a matrix product then runs.

#include <cstdint>

namespace runnel::simd {

struct WinogradTile {
  const float* bias;  // Whole vectors.
  float min;
  float max;
  float* pixels;
  int64_t row_stride;
  int64_t pixel_stride;
};

struct WinogradTransforms {
  // `pixels` has a pointer for each point. Writes whole vectors.
  void (*input)(const float* const* pixels, int64_t channels, float* planes, int64_t plane_stride);
  // The nine taps lie `tap_stride` apart. `scale` may be null. Writes whole vectors, filled with zeros.
  void (*filter)(const float* taps, int64_t tap_stride, int64_t channels, const float* scale, float* planes,
                 int64_t plane_stride);
  // `channels` must be whole vectors.
  void (*output)(const float* planes, int64_t plane_stride, int64_t channels, const WinogradTile& tile);
};

const WinogradTransforms& WinogradTransformsFor(int tile);

}  // namespace runnel::simd
