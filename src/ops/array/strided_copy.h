#pragma once

#include <cstdint>
#include <vector>

#include "ops/array/block_copier.h"
#include "ops/op.h"

namespace runnel {

// Where the elements of a box lie in a buffer, counted in elements. Strides may be zero or negative.
struct Layout {
  // All of a row-major tensor.
  static Layout Of(const TensorShape& shape) { return {StridesOf(shape), 0}; }
  // One element, repeated over a box of this rank.
  static Layout Repeated(int rank) { return {Dims(rank, 0), 0}; }

  // Makes the box start at `start` along `axis`, and take every `step`-th element.
  Layout& Slice(int axis, int64_t start, int64_t step = 1) {
    offset += start * strides[axis];
    strides[axis] *= step;
    return *this;
  }

  Dims strides;
  int64_t offset = 0;
};

// A planned copy of a box of elements of any type from one layout to another: a slice, a broadcast, a reversal.
// Axes are merged where they can be, and large copies are shared between threads. Nothing is checked,
// and no element may be written twice or both read and written. Immutable.
class StridedCopy {
 public:
  StridedCopy(DataType type, const Dims& box, const Layout& to, const Layout& from);
  // Into all of a tensor of shape `box`.
  static StridedCopy Into(DataType type, const TensorShape& box, const Layout& from);
  static StridedCopy Broadcast(DataType type, const TensorShape& to, const TensorShape& from);

  void Run(ThreadPool& pool, void* to, const void* from) const;

 private:
  struct Part;
  static constexpr int kSplitBlock = -1;

  int SplitAxis(int threads) const;
  BlockCopier::Axis AxisAt(int axis) const { return {counts_[axis], to_steps_[axis], from_steps_[axis]}; }
  void Walk(const Part& part, int axis, char* to, const char* from) const;

  DataType type_;
  BlockCopier block_;
  // The axes around the block, at least two of them, with steps in bytes.
  Dims counts_;
  Dims to_steps_;
  Dims from_steps_;
  int64_t to_offset_ = 0;
  int64_t from_offset_ = 0;
  int64_t cost_ = 0;  // Zero for an empty box.
};

// Kernels that copy from one input to output 0; the second may zero the output first.
Kernel CopyKernel(const StridedCopy& copy, int input = 0);
Kernel CopyKernel(std::vector<StridedCopy> copies, bool zero_first, int input = 0);
// Views input 0 as having `dims`, and makes its axis permutation[i] axis i of output 0.
Kernel TransposeKernel(DataType type, const Dims& dims, const Dims& permutation);

// Copies `count` adjacent elements, on several threads if that pays.
void ParallelCopy(ThreadPool& pool, DataType type, void* to, const void* from, int64_t count);
// Sets every element to the only one of `value`.
void ParallelFill(ThreadPool& pool, Tensor& tensor, const Tensor& value);

// The kernel of an op that gives a private copy of input 0.
void CopyInput(KernelContext& k);
// Makes output 0 from input 0 as `change` leaves it, in the input's own memory when nothing else can see that.
void UpdateCopyOfInput(KernelContext& k, FunctionRef<void(Tensor&)> change);

}  // namespace runnel
