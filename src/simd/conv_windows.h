#pragma once

// Where the windows of a convolution lie in memory, as the tables that a matrix product reads them through.

#include <array>
#include <cstdint>
#include <vector>

#include "simd/conv.h"

namespace runnel::simd {

// Results that all use the same taps. A forward convolution is one phase, and a transposed one has a phase for each
// position within its strides.
struct ConvPhase {
  std::vector<int64_t> taps;         // Indices into the filter's window, without those that only ever meet padding.
  std::vector<int64_t> tap_offsets;  // From the start of a window, in floats.
  std::vector<int64_t> runs;         // The same, with neighbours joined.
  int64_t run_length = 0;
  int64_t pixels = 0;  // Results in one image.
  int64_t line = 0;    // Results along the last axis.
  int64_t step = 0;    // Floats between their windows.
  // For each result of a round: where its window starts, and where it goes. Empty if they are simply in order.
  std::vector<int64_t> windows;
  std::vector<int64_t> results;
};

// The source is the input, or for a transposed convolution the output's gradient. It is taken in rounds of a few
// images, which are first copied between borders of zeros if any window reaches outside.
class ConvWindows {
 public:
  ConvWindows(const ConvShape& shape, bool transposed);

  const std::vector<ConvPhase>& phases() const { return phases_; }
  int64_t source_channels() const { return channels_; }
  int64_t result_channels() const { return result_channels_; }
  int64_t result_image_floats() const { return result_image_floats_; }
  int64_t round_images() const { return round_images_; }
  int64_t ScratchFloats(int slabs) const { return pads_ || slabs > 1 ? round_images_ * padded_image_floats_ : 0; }

  // The images from `first` on, as the tables describe them: in place, or in `scratch`.
  const float* Source(Span<const ChannelSlab> slabs, int64_t first, int64_t images, float* scratch,
                      ThreadPool& pool) const;

 private:
  struct AxisPhase;
  static std::vector<AxisPhase> PhasesOf(const ConvAxis& axis, bool transposed);
  ConvPhase Combine(const ConvShape& shape, const std::array<const AxisPhase*, 3>& along, bool transposed) const;

  int64_t channels_;
  int64_t result_channels_;
  int64_t result_image_floats_;
  std::array<int64_t, 3> extents_ = {};
  std::array<int64_t, 3> borders_ = {};  // Before the image.
  std::array<int64_t, 3> padded_ = {};
  int64_t padded_image_floats_;
  bool pads_ = false;
  int64_t round_images_;
  std::vector<ConvPhase> phases_;
};

// Joins the channels of `count` pixels from `first` on.
void GatherPixels(Span<const ChannelSlab> slabs, int64_t first, int64_t count, int64_t channels, float* to);

}  // namespace runnel::simd
