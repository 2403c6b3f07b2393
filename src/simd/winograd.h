#pragma once

// The transforms of Winograd's minimal filtering. Along each axis, a tile of results and the window make up to eight
// points. Each point has a plane of its own, `plane_stride` floats from the last, in which a matrix product then runs.

#include <cstdint>

#include "simd/gemm.h"

namespace runnel::simd {

inline constexpr int kMaxWinogradPoints = 36;
inline constexpr int kMaxWinogradPixels = 16;

struct WinogradTile {
  ColumnSteps steps;
  float min;
  float max;
  float* pixels;
  int64_t row_stride;
  int64_t pixel_stride;
};

// Sums of the squares of a tile's inputs.
struct TileEnergy {
  float whole = 0;
  // Of the pixels at index window - 1 or tile - 1 along both axes, in the channels that the filter heeds. Each window
  // holds at least one of them.
  float core[4] = {};
};

struct WinogradTransforms {
  struct Axis {
    int64_t window;
    int64_t tile;
    int64_t points() const { return window + tile - 1; }
  };
  Axis height;
  Axis width;
  // `pixels` has a pointer for each point, and `heeded` 1 or 0 for each channel. Writes whole vectors, and adds to
  // `energy`.
  void (*input)(const float* const* pixels, const float* heeded, int64_t channels, float* planes, int64_t plane_stride,
                TileEnergy& energy);
  // The taps lie `tap_stride` apart. Writes whole vectors, filled with zeros.
  void (*filter)(const float* taps, int64_t tap_stride, int64_t channels, float* planes, int64_t plane_stride);
  // `channels` must be whole vectors.
  void (*output)(const float* planes, int64_t plane_stride, int64_t channels, const WinogradTile& tile);
};

// For a tile that is `tile` long along each axis on which the window is longer than 1. Null if there are none.
const WinogradTransforms* FindWinogradTransforms(int64_t window_height, int64_t window_width, int tile);

// The tiles along an axis. The results of one lie `dilation` apart, so that many tiles are interleaved.
inline int64_t TilesAlong(int64_t results, int64_t tile, int64_t dilation) {
  const int64_t rest = results % (tile * dilation);
  return (results - rest) / tile + (rest < dilation ? rest : dilation);
}

}  // namespace runnel::simd
