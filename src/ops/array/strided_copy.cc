#include "ops/array/strided_copy.h"

#include <algorithm>
#include <utility>

#include "ops/array/axes.h"
#include "simd/transpose.h"

namespace runnel {

// The share of one thread: a range of one axis, or of the block.
struct StridedCopy::Part {
  const BlockCopier& block;
  int axis;
  int64_t count;
};

StridedCopy::StridedCopy(DataType type, const Dims& box, const Layout& to, const Layout& from) : type_(type) {
  if (std::find(box.begin(), box.end(), 0) != box.end()) return;
  const auto size = static_cast<int64_t>(ElementSize(type));
  to_offset_ = to.offset * size;
  from_offset_ = from.offset * size;
  for (size_t i = 0; i < box.size(); ++i) {
    if (box[i] == 1) continue;
    const int64_t to_step = to.strides[i] * size;
    const int64_t from_step = from.strides[i] * size;
    if (!counts_.empty() && to_steps_.back() == to_step * box[i] && from_steps_.back() == from_step * box[i]) {
      counts_.back() *= box[i];
      to_steps_.back() = to_step;
      from_steps_.back() = from_step;
    } else {
      counts_.push_back(box[i]);
      to_steps_.push_back(to_step);
      from_steps_.push_back(from_step);
    }
  }
  const bool dense = !counts_.empty() && to_steps_.back() == size && from_steps_.back() == size;
  block_ = BlockCopier(type, dense ? counts_.back() : 1);
  for (Dims* list : {&counts_, &to_steps_, &from_steps_}) {
    if (dense) list->pop_back();
    while (list->size() < 2) list->insert(0, list == &counts_ ? 1 : 0);
  }
  int64_t blocks = 1;
  for (const int64_t count : counts_) blocks *= count;
  const bool fills = from_steps_.back() == 0 && to_steps_.back() == block_.bytes();
  cost_ = fills ? 1 + blocks * block_.bytes() / 16 : blocks * block_.cost();
}

StridedCopy StridedCopy::Into(DataType type, const TensorShape& box, const Layout& from) {
  return {type, box.dim_sizes(), Layout::Of(box), from};
}

StridedCopy StridedCopy::Broadcast(DataType type, const TensorShape& to, const TensorShape& from) {
  const Dims strides = StridesOf(from);
  Layout source = Layout::Repeated(to.rank());
  for (int i = 0; i < from.rank(); ++i) {
    if (from[i] != 1) source.strides[to.rank() - from.rank() + i] = strides[i];
  }
  return Into(type, to, source);
}

void StridedCopy::Walk(const Part& part, int axis, char* to, const char* from) const {
  BlockCopier::Axis outer = AxisAt(axis);
  if (axis == part.axis) outer.count = part.count;
  if (axis + 2 < static_cast<int>(counts_.size())) {
    for (int64_t i = 0; i < outer.count; ++i) Walk(part, axis + 1, to + i * outer.to_step, from + i * outer.from_step);
    return;
  }
  BlockCopier::Axis inner = AxisAt(axis + 1);
  if (axis + 1 == part.axis) inner.count = part.count;
  part.block.Grid(to, from, outer, inner);
}

// The outermost axis that divides evenly enough, so that each thread writes memory of its own; else the longest.
int StridedCopy::SplitAxis(int threads) const {
  const int rank = static_cast<int>(counts_.size());
  int best = kSplitBlock;
  int64_t most = block_.bytes() / 1024;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t shares = counts_[axis];
    if (shares >= int64_t{4} * threads || shares % threads == 0) return axis;
    if (shares >= most) {
      best = axis;
      most = shares;
    }
  }
  return best;
}

void StridedCopy::Run(ThreadPool& pool, void* to_buffer, const void* from_buffer) const {
  if (cost_ == 0) return;
  char* to = static_cast<char*>(to_buffer) + to_offset_;
  const char* from = static_cast<const char*>(from_buffer) + from_offset_;
  if (!pool.WorthSplitting(static_cast<double>(cost_))) return Walk({block_, kSplitBlock, 0}, 0, to, from);

  const int axis = SplitAxis(pool.threads());
  const auto size = static_cast<int64_t>(ElementSize(type_));
  const BlockCopier::Axis split =
      axis == kSplitBlock ? BlockCopier::Axis{block_.bytes() / size, size, size} : AxisAt(axis);
  const int64_t grain = axis == kSplitBlock ? 64 : 1;  // Whole cache lines.
  const int64_t shares = (split.count + grain - 1) / grain;
  pool.For(shares, cost_ / shares + 1, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * grain;
    const int64_t count = std::min(end * grain, split.count) - first;
    const BlockCopier block = axis == kSplitBlock ? BlockCopier(type_, count) : block_;
    Walk({block, axis, count}, 0, to + first * split.to_step, from + first * split.from_step);
  });
}

Kernel CopyKernel(const StridedCopy& copy, int input) {
  return [copy, input](KernelContext& k) { copy.Run(k.pool(), k.output(0).data(), k.input(input).data()); };
}

Kernel CopyKernel(std::vector<StridedCopy> copies, bool zero_first, int input) {
  return [copies = std::move(copies), zero_first, input](KernelContext& k) {
    Tensor& out = k.output(0);
    if (zero_first) SetZero(out);
    for (const StridedCopy& copy : copies) copy.Run(k.pool(), out.data(), k.input(input).data());
  };
}

void ParallelCopy(ThreadPool& pool, DataType type, void* to, const void* from, int64_t count) {
  // Less than this is never worth a second thread, or the planning.
  constexpr int64_t kLeastPlanned = 8192;
  if (count < kLeastPlanned) return CopyElements(type, to, from, count);
  StridedCopy::Into(type, {count}, Layout::Of({count})).Run(pool, to, from);
}

void ParallelFill(ThreadPool& pool, Tensor& tensor, const Tensor& value) {
  StridedCopy::Into(tensor.dtype(), {tensor.NumElements()}, Layout::Repeated(1)).Run(pool, tensor.data(), value.data());
}

Kernel TransposeKernel(DataType type, const Dims& dims, const Dims& permutation) {
  if (!DataTypeCanUseMemcpy(type) || TensorShape(dims).num_elements() == 0) {
    return CopyKernel(StridedCopy::Into(type, Permute(dims, permutation), {Permute(StridesOf(dims), permutation), 0}));
  }
  return [transposer = simd::Transposer(dims, permutation, ElementSize(type))](KernelContext& k) {
    transposer.Run(k.input(0).data(), k.output(0).data(), k.pool());
  };
}

void CopyInput(KernelContext& k) {
  const Tensor& x = k.input(0);
  ParallelCopy(k.pool(), x.dtype(), k.output(0).data(), x.data(), x.NumElements());
}

void UpdateCopyOfInput(KernelContext& k, FunctionRef<void(Tensor&)> change) {
  bool read_again = false;
  for (int i = 1; i < k.num_inputs(); ++i) read_again |= k.input(i).data() == k.input(0).data();
  Tensor x = read_again ? k.input(0) : k.TakeInput(0);
  if (x.RefCountIsOne()) {
    x.buffer()->ForgetSerial();
    change(x);
    return k.set_output(0, std::move(x));
  }
  Tensor& y = k.output(0, x.shape());
  ParallelCopy(k.pool(), x.dtype(), y.data(), x.data(), x.NumElements());
  change(y);
}

}  // namespace runnel
