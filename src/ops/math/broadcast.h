#pragma once

// The one loop that walks several broadcast or strided operands together with a dense result.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "runnel/tensor.h"

namespace runnel {

// The strides, in elements, with which a dense tensor of `shape` is read along each axis of `result`, to which it
// must broadcast. A shape with as many elements as `result` is read in order.
Dims BroadcastStrides(const TensorShape& shape, const TensorShape& result);

// Cuts the result into blocks in which each operand is contiguous or a single element. Where rows are too short for
// that to pay, operands are first copied out to block length. Immutable once made.
class BroadcastLoop {
 public:
  static constexpr int kMaxOperands = 24;

  struct Operand {
    DataType type;
    Dims strides;  // One for each axis of the result.
  };
  // `operands[i]` points at what operand i gives to elements [at, at + count) of the result.
  using Body = FunctionRef<void(const void* const* operands, int64_t at, int64_t count)>;

  // No block has more than `max_block` elements, which must be at least 64.
  BroadcastLoop(const TensorShape& result, Span<const Operand> operands, int64_t max_block = int64_t{1} << 40);

  // Whether, in every block, operand i is one element that stands for all.
  bool repeats(int i) const { return readers_[i].repeats; }
  // `data` has the first element of each operand, and `cycles` is what 16 elements cost.
  void Run(const void* const* data, ThreadPool& pool, int64_t cycles, Body body) const;

 private:
  struct Reader {
    Dims strides;  // In bytes, along the merged axes.
    int64_t element_size = 0;
    bool repeats = false;
    bool copied = false;         // Into a buffer, for each block.
    bool same_each_row = false;  // So that one copy serves all blocks.
  };

  void RunRows(const void* const* data, int64_t begin, int64_t end, Body body) const;
  void RunCopies(const void* const* data, int64_t first_row, int64_t end_row, Body body) const;
  void CopyRows(const Reader& reader, const char* data, int64_t first_row, int64_t rows, char* buffer) const;

  Dims dims_;  // Merged, never empty; the last is the length of a row.
  std::vector<Reader> readers_;
  int64_t count_;
  int64_t max_block_;
  int64_t rows_per_copy_ = 0;  // 0 where operands are read in place.
};

}  // namespace runnel
