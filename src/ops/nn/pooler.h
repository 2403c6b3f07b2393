#pragma once

// The loops of every pooling op, over any set of windows.

#include <array>
#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "runnel/tensor.h"
#include "simd/pooling.h"

namespace runnel {

using simd::Extent;
using simd::Pooling;

// Sees its input as [images, three pooled axes, channels]. Tensors must have the input's or the output's shape, as
// their names say, and one real type. Positions are indices into the flattened input, or -1. Immutable once made.
class Pooler {
 public:
  // window(axis, i) is what output i covers along that axis. Only axes in [first_axis, end_axis) are pooled, and there
  // may be three.
  Pooler(const TensorShape& input, const TensorShape& output, int first_axis, int end_axis,
         FunctionRef<Extent(int axis, int64_t i)> window);

  // kStrictMax is for floats only.
  void Pool(Pooling pooling, const Tensor& input, Tensor& output, ThreadPool& pool) const;
  // The position of the first largest element of each window.
  Tensor FindLargest(const Tensor& input, ThreadPool& pool) const;
  // The position of the first element of each window that equals its output.
  Tensor FindEqual(const Tensor& input, const Tensor& output, ThreadPool& pool) const;
  // Shares each output's gradient out evenly over its window.
  void SpreadEvenly(const Tensor& output_gradient, Tensor& input_gradient, ThreadPool& pool) const;
  // Gives each output's gradient to the first largest element of its window.
  void SpreadToLargest(const Tensor& input, const Tensor& output_gradient, Tensor& input_gradient,
                       ThreadPool& pool) const;
  // Gives each output's gradient to all the elements of its window that equal the output.
  void SpreadToEqual(const Tensor& input, const Tensor& output, const Tensor& output_gradient, Tensor& input_gradient,
                     ThreadPool& pool) const;

 private:
  // Output pixels of one row, which pool the input rows that start at `rows`.
  struct Strip {
    Span<const int64_t> rows;
    Span<const Extent> windows;
    int64_t at;  // In the output.
  };
  // With `overlapping_writes`, an image stays on one thread.
  void ForEachStrip(ThreadPool& pool, bool overlapping_writes, FunctionRef<void(const Strip&)> body) const;
  // Calls body(output offset, the input offsets of its window) for each output pixel.
  void ForEachWindow(ThreadPool& pool, bool overlapping_writes,
                     FunctionRef<void(int64_t at, Span<const int64_t> taps)> body) const;

  TensorShape output_;
  int64_t images_ = 0;
  int64_t channels_ = 1;
  std::array<int64_t, 3> sizes_ = {1, 1, 1};
  std::array<std::vector<Extent>, 3> windows_;
};

// to[i] = from[positions[i]], or zero where there is no position.
void TakePositions(const Tensor& from, const Tensor& positions, Tensor& to);
// Zeroes `to`, and then to[positions[i]] += from[i].
void AddAtPositions(const Tensor& from, const Tensor& positions, Tensor& to);

}  // namespace runnel
