#pragma once

// A depthwise convolution together with the 1x1 convolutions that expand its input and project its output, so that
// the wide images between them never leave a core's cache.

#include <cstdint>

#include "simd/conv.h"

namespace runnel::simd {

struct BottleneckShape {
  ConvShape depthwise;  // With as many channels out as in.
  // Each is 0 if there is no such convolution.
  int64_t expands_from = 0;
  int64_t projects_to = 0;
  bool averages = false;  // Whether the mean of each channel of each image is wanted. Not with a projection.
};

struct BottleneckArgs {
  struct Stage {
    const float* weights;  // From Pack, or the depthwise convolver's PackWeights.
    Epilogue epilogue;     // Only the projection's may have a residual.
  };
  const float* input;
  Stage expand;
  Stage depthwise;
  Stage project;
  float* output;
  float* means;
  float* scratch;  // Aligned to 64 bytes.
};

// Immutable once made. However the work is cut up, each sum is taken in the same order.
class Bottleneck {
 public:
  // For pools of this many threads.
  Bottleneck(const BottleneckShape& shape, int threads);

  int64_t ScratchFloats() const { return threads_ * worker_floats_ + shared_floats_; }
  void Run(const BottleneckArgs& args, ThreadPool& pool) const;

 private:
  struct Task;
  struct Ring;

  Range InputRows(Range output_rows) const;
  void Expand(const BottleneckArgs& args, const Task& task, Ring& held, float* ring) const;
  void RunTask(const BottleneckArgs& args, const Task& task, float* own) const;
  Product Projection(const BottleneckArgs& args, const float* from, int64_t first_pixel, int64_t pixels) const;
  void Average(const BottleneckArgs& args, ThreadPool& pool) const;

  const BottleneckShape shape_;
  const int threads_;
  // A task takes one band of rows and one group of channels of one image.
  int64_t bands_;
  int64_t group_channels_;
  int64_t groups_;
  bool projects_bands_;  // Otherwise the projection waits for all the tasks.
  int64_t ring_rows_;
  int64_t ring_floats_;
  int64_t worker_floats_;
  int64_t shared_floats_;  // The projection's input, or the sums of each row.
};

}  // namespace runnel::simd
