#include "simd/conv_windows.h"

#include <algorithm>

#include "base/error.h"
#include "simd/gemm_kernels.h"

namespace runnel::simd {

// Result first + j * result_step reads source j * source_step + offset for each tap, for j below `count`.
struct ConvWindows::AxisPhase {
  struct Tap {
    int64_t index;
    int64_t offset;
  };
  int64_t first;
  int64_t result_step;
  int64_t source_step;
  int64_t count;
  std::vector<Tap> taps;  // By rising offset.

  int64_t Span() const { return (count - 1) * source_step; }
};

std::vector<ConvWindows::AxisPhase> ConvWindows::PhasesOf(const ConvAxis& axis, bool transposed) {
  std::vector<AxisPhase> phases;
  const auto add_tap = [&](AxisPhase& phase, int64_t index, int64_t offset) {
    if (offset + phase.Span() >= 0 && offset < (transposed ? axis.output : axis.input)) {
      phase.taps.push_back({index, offset});
    }
  };
  if (!transposed) {
    phases.push_back({0, 1, axis.stride, axis.output, {}});
    for (int64_t i = 0; i < axis.size; ++i) add_tap(phases[0], i, i * axis.dilation - axis.pad);
    return phases;
  }
  for (int64_t first = 0; first < std::min(axis.stride, axis.input); ++first) {
    phases.push_back({first, axis.stride, 1, (axis.input - first - 1) / axis.stride + 1, {}});
    for (int64_t i = axis.size - 1; i >= 0; --i) {
      const int64_t position = first + axis.pad - i * axis.dilation;
      if (position % axis.stride == 0) add_tap(phases.back(), i, position / axis.stride);
    }
  }
  return phases;
}

ConvWindows::ConvWindows(const ConvShape& shape, bool transposed)
    : channels_(transposed ? shape.out_channels : shape.in_channels),
      result_channels_(transposed ? shape.in_channels : shape.out_channels),
      result_image_floats_(result_channels_ * (transposed ? shape.input_pixels() : shape.output_pixels())),
      padded_image_floats_(channels_) {
  std::array<std::vector<AxisPhase>, 3> along;
  for (int i = 0; i < 3; ++i) {
    along[i] = PhasesOf(shape.axes[i], transposed);
    int64_t end = extents_[i] = transposed ? shape.axes[i].output : shape.axes[i].input;
    for (const AxisPhase& phase : along[i]) {
      if (phase.taps.empty()) continue;
      borders_[i] = std::max(borders_[i], -phase.taps.front().offset);
      end = std::max(end, phase.taps.back().offset + phase.Span() + 1);
    }
    padded_[i] = CheckedAdd(borders_[i], end);
    padded_image_floats_ = CheckedMul(padded_image_floats_, padded_[i]);
    pads_ |= padded_[i] != extents_[i];
  }
  // A round's copy should still be in the caches when it is read.
  const int64_t rounds = DivideUp(shape.batch, std::max<int64_t>(1, L2Floats() / padded_image_floats_));
  round_images_ = DivideUp(shape.batch, rounds);
  for (const AxisPhase& z : along[0]) {
    for (const AxisPhase& y : along[1]) {
      for (const AxisPhase& x : along[2]) phases_.push_back(Combine(shape, {&z, &y, &x}, transposed));
    }
  }
}

ConvPhase ConvWindows::Combine(const ConvShape& shape, const std::array<const AxisPhase*, 3>& along,
                               bool transposed) const {
  const AxisPhase& z = *along[0];
  const AxisPhase& y = *along[1];
  const AxisPhase& x = *along[2];
  const auto source_at = [&](int64_t depth, int64_t row, int64_t column) {
    return ((depth * padded_[1] + row) * padded_[2] + column) * channels_;
  };
  ConvPhase phase;
  for (const auto& [k, depth] : z.taps) {
    for (const auto& [j, row] : y.taps) {
      for (const auto& [i, column] : x.taps) {
        phase.taps.push_back((k * shape.height().size + j) * shape.width().size + i);
        phase.tap_offsets.push_back(source_at(depth + borders_[0], row + borders_[1], column + borders_[2]));
      }
    }
  }
  const auto across = static_cast<int64_t>(x.taps.size());
  const bool joins = shape.groups == 1 && across > 1 && x.taps.back().offset - x.taps.front().offset == across - 1;
  phase.run_length = (joins ? across : 1) * (channels_ / shape.groups);
  for (size_t i = 0; i < phase.taps.size(); i += joins ? across : 1) phase.runs.push_back(phase.tap_offsets[i]);

  phase.pixels = z.count * y.count * x.count;
  phase.line = x.count;
  phase.step = x.source_step * channels_;
  const bool scatters = phase.pixels * result_channels_ != result_image_floats_;
  const bool gathers = z.count != padded_[0] || y.count != padded_[1] || x.count != padded_[2];
  if (gathers) phase.windows.reserve(round_images_ * phase.pixels);
  if (scatters) phase.results.reserve(round_images_ * phase.pixels);
  const int64_t height = transposed ? shape.height().input : shape.height().output;
  const int64_t width = transposed ? shape.width().input : shape.width().output;
  for (int64_t line = 0; (gathers || scatters) && line < round_images_ * z.count * y.count; ++line) {
    const int64_t image = line / (z.count * y.count);
    const int64_t k = line / y.count % z.count;
    const int64_t j = line % y.count;
    const int64_t window = image * padded_image_floats_ + source_at(k * z.source_step, j * y.source_step, 0);
    const int64_t pixel = ((z.first + k * z.result_step) * height + y.first + j * y.result_step) * width + x.first;
    for (int64_t i = 0; i < x.count; ++i) {
      if (gathers) phase.windows.push_back(window + i * phase.step);
      if (scatters) {
        phase.results.push_back(image * result_image_floats_ + (pixel + i * x.result_step) * result_channels_);
      }
    }
  }
  return phase;
}

const float* ConvWindows::Source(Span<const ChannelSlab> slabs, int64_t first, int64_t images, float* scratch,
                                 ThreadPool& pool) const {
  CheckSlabs(slabs, channels_);
  if (!pads_ && slabs.size() == 1) return slabs[0].data + first * padded_image_floats_;
  const int64_t line_floats = padded_[2] * channels_;
  pool.For(images * padded_[0] * padded_[1], line_floats / 4 + 20, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      float* to = scratch + line * line_floats;
      const int64_t image = first + line / (padded_[0] * padded_[1]);
      const int64_t depth = line / padded_[1] % padded_[0] - borders_[0];
      const int64_t row = line % padded_[1] - borders_[1];
      if (depth < 0 || depth >= extents_[0] || row < 0 || row >= extents_[1]) {
        std::fill_n(to, line_floats, 0.0F);
        continue;
      }
      float* inside = std::fill_n(to, borders_[2] * channels_, 0.0F);
      GatherPixels(slabs, ((image * extents_[0] + depth) * extents_[1] + row) * extents_[2], extents_[2], channels_,
                   inside);
      std::fill(inside + extents_[2] * channels_, to + line_floats, 0.0F);
    }
  });
  return scratch;
}

void GatherPixels(Span<const ChannelSlab> slabs, int64_t first, int64_t count, int64_t channels, float* to) {
  if (slabs.size() == 1) {
    std::copy_n(slabs[0].data + first * channels, count * channels, to);
    return;
  }
  for (const ChannelSlab& slab : slabs) {
    Finish(slab.data + first * slab.channels, slab.channels, to, {channels}, count, slab.channels, {});
    to += slab.channels;
  }
}

}  // namespace runnel::simd
