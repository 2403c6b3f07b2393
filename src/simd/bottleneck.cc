// Each thread keeps the expanded rows that its windows still need in a ring. Large images are shared out by rows, and
// a thread expands the few rows at the edge of its share again. In small images those would be too many, so they are
// shared out by channels.

#include "simd/bottleneck.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "simd/depthwise.h"
#include "simd/elementwise.h"
#include "simd/gemm_kernels.h"

namespace runnel::simd {
namespace {

// With fewer pixels a product cannot hide the time that its weights take to arrive.
constexpr int64_t kBandPixels = 48;

int64_t ReachOf(const ConvAxis& axis) { return (axis.size - 1) * axis.dilation + 1; }

}  // namespace

struct Bottleneck::Task {
  int64_t image;
  Range channels;
  Range rows;  // Of the output.
};

// What a thread's ring holds. It lies at the start of that thread's scratch.
struct alignas(64) Bottleneck::Ring {
  int64_t image = -1;
  int64_t channel = 0;
  Range rows;
};

Bottleneck::Bottleneck(const BottleneckShape& shape, int threads) : shape_(shape), threads_(threads) {
  const ConvShape& conv = shape.depthwise;
  const ConvAxis& height = conv.height();
  const ConvAxis& width = conv.width();
  const int64_t channels = conv.out_channels;
  const auto ring_rows = [&](int64_t band) {
    return std::min(height.input, (band - 1) * height.stride + ReachOf(height));
  };

  int64_t band = std::min(height.output, DivideUp(kBandPixels, width.output));
  const int64_t repeated_rows = shape.expands_from > 0 ? (threads - 1) * (ReachOf(height) - height.stride) : 0;
  const bool fits = (ring_rows(band) * width.input + band * width.output) * channels <= L2Floats() / 2;
  const bool by_rows = channels <= kMaxPanelWidth || (fits && repeated_rows * 6 <= conv.batch * height.input);
  group_channels_ = by_rows ? channels : kMaxPanelWidth;
  groups_ = DivideUp(channels, group_channels_);
  if (!by_rows) band = std::max(band, L2Floats() / 16 / (height.stride * width.input * group_channels_));
  bands_ = DivideUp(height.output, band);
  while (conv.batch * groups_ * bands_ % threads != 0 && conv.batch * groups_ * bands_ < 16 * threads &&
         bands_ < height.output)
    ++bands_;
  band = DivideUp(height.output, bands_);

  projects_bands_ = shape.projects_to > 0 && by_rows;
  ring_rows_ = ring_rows(band);
  ring_floats_ = shape.expands_from > 0 ? WholeLines(ring_rows_ * width.input * group_channels_) : 0;
  worker_floats_ =
      sizeof(Ring) / sizeof(float) + ring_floats_ + (projects_bands_ ? WholeLines(band * width.output * channels) : 0);
  shared_floats_ = conv.batch * height.output * channels *
                   (shape.averages                              ? 1
                    : shape.projects_to > 0 && !projects_bands_ ? width.output
                                                                : 0);
}

Range Bottleneck::InputRows(Range output_rows) const {
  const ConvAxis& height = shape_.depthwise.height();
  return {std::max<int64_t>(0, output_rows.begin * height.stride - height.pad),
          std::min(height.input, (output_rows.end - 1) * height.stride - height.pad + ReachOf(height))};
}

void Bottleneck::Expand(const BottleneckArgs& args, const Task& task, Ring& held, float* ring) const {
  const ConvShape& conv = shape_.depthwise;
  const int64_t width = conv.width().input;
  const Range needed = InputRows(task.rows);
  const bool continues =
      held.image == task.image && held.channel == task.channels.begin && held.rows.begin <= needed.begin;
  for (int64_t y = continues ? std::max(held.rows.end, needed.begin) : needed.begin; y < needed.end;) {
    const int64_t slot = y % ring_rows_;
    const int64_t count = std::min(needed.end - y, ring_rows_ - slot);
    MultiplyInto({.rows = count * width,
                  .columns = conv.out_channels,
                  .depth = shape_.expands_from,
                  .a = {args.input + (task.image * conv.height().input + y) * width * shape_.expands_from,
                        {shape_.expands_from}},
                  .b = RightMatrix::Packed(args.expand.weights),
                  .c = ring + slot * width * group_channels_,
                  .c_rows = {group_channels_},
                  .epilogue = args.expand.epilogue},
                 task.channels);
    y += count;
  }
  held = {task.image, task.channels.begin, needed};
}

Product Bottleneck::Projection(const BottleneckArgs& args, const float* from, int64_t first_pixel,
                               int64_t pixels) const {
  const int64_t offset = first_pixel * shape_.projects_to;
  return {.rows = pixels,
          .columns = shape_.projects_to,
          .depth = shape_.depthwise.out_channels,
          .a = {from, {shape_.depthwise.out_channels}},
          .b = RightMatrix::Packed(args.project.weights),
          .c = args.output + offset,
          .c_rows = {shape_.projects_to},
          .epilogue = args.project.epilogue.At(offset, 0)};
}

void Bottleneck::RunTask(const BottleneckArgs& args, const Task& task, float* own) const {
  const ConvShape& conv = shape_.depthwise;
  const int64_t channels = conv.out_channels;
  const int64_t first_channel = task.channels.begin;
  const int64_t first_row = task.image * conv.height().output + task.rows.begin;
  const int64_t line = conv.width().output * channels;
  float* ring = own + sizeof(Ring) / sizeof(float);
  float* shared = args.scratch + threads_ * worker_floats_;
  const bool expands = shape_.expands_from > 0;
  if (expands) Expand(args, task, *std::launder(reinterpret_cast<Ring*>(own)), ring);
  const int64_t stride = expands ? group_channels_ : channels;
  const float* rows = expands ? ring : args.input + task.image * conv.input_pixels() * channels + first_channel;
  const auto input_row = [&](int64_t y) { return rows + (expands ? y % ring_rows_ : y) * conv.width().input * stride; };

  float* band =
      projects_bands_ ? ring + ring_floats_ : (shape_.projects_to > 0 ? shared : args.output) + first_row * line;
  for (int64_t i = 0; i < task.rows.size(); ++i) {
    float* row = band + i * line + first_channel;
    ConvolveDepthwiseRow(conv, task.rows.begin + i, task.channels.size(), input_row, stride,
                         args.depthwise.weights + first_channel, args.depthwise.epilogue.At(0, first_channel), row);
    if (!shape_.averages) continue;
    float* sums = shared + (first_row + i) * channels + first_channel;
    std::fill_n(sums, task.channels.size(), 0.0F);
    AddRows(row, channels, conv.width().output, task.channels.size(), sums);
  }
  if (projects_bands_)
    Multiply(Projection(args, band, first_row * conv.width().output, task.rows.size() * conv.width().output));
}

// The sum of an image is a row of ones times the sums of its rows.
void Bottleneck::Average(const BottleneckArgs& args, ThreadPool& pool) const {
  const ConvShape& conv = shape_.depthwise;
  const int64_t channels = conv.out_channels;
  const int64_t height = conv.height().output;
  const float one = 1;
  const float* sums = args.scratch + threads_ * worker_floats_;
  const auto product = [&](int64_t image) -> Product {
    return {1,
            channels,
            height,
            {.data = &one, .step = 0},
            {sums + image * height * channels, channels},
            args.means + image * channels};
  };
  MultiplyEach(conv.batch, product, pool);
  const auto pixels = static_cast<float>(conv.output_pixels());
  LoopOf(Binary::kDiv, Repeat::kSecond)(args.means, &pixels, args.means, conv.batch * channels);
}

void Bottleneck::Run(const BottleneckArgs& args, ThreadPool& pool) const {
  const ConvShape& conv = shape_.depthwise;
  for (int worker = 0; worker < threads_; ++worker) new (args.scratch + worker * worker_floats_) Ring;
  const int64_t pixels = conv.batch * conv.output_pixels();
  const double cycles = static_cast<double>(pixels * DivideUp(conv.out_channels, kMaxLanes)) *
                        static_cast<double>(shape_.expands_from + conv.taps() + shape_.projects_to);
  (pool.WorthSplitting(cycles) ? pool : ThreadPool::Serial())
      .Run(conv.batch * groups_ * bands_, [&](int64_t i, int worker) {
        const int64_t channel = i / bands_ % groups_ * group_channels_;
        RunTask(args,
                {i / bands_ / groups_,
                 {channel, std::min(channel + group_channels_, conv.out_channels)},
                 ShareOf(conv.height().output, bands_, i % bands_)},
                args.scratch + worker * worker_floats_);
      });
  if (shape_.averages) Average(args, pool);
  if (shape_.projects_to > 0 && !projects_bands_)
    Multiply(Projection(args, args.scratch + threads_ * worker_floats_, 0, pixels), pool);
}

}  // namespace runnel::simd
