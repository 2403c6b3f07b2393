#include "ops/xla/arrays.h"

#include <algorithm>

#include "ops/array/axes.h"
#include "ops/parsing/wire_reader.h"

namespace runnel::xla {

Dims NumbersField(const Attrs& attrs, int field) {
  Dims values;
  for (WireReader message(attrs.String("dimension_numbers")); message.Next();) {
    if (message.number() != field) continue;
    for (WireReader list(message.bytes()); !list.done();) values.push_back(static_cast<int64_t>(list.ReadVarint()));
  }
  return values;
}

int64_t NumberField(const Attrs& attrs, int field) {
  const Dims values = NumbersField(attrs, field);
  return values.empty() ? 0 : values.back();
}

Dims OtherAxes(int64_t rank, std::initializer_list<Span<const int64_t>> lists) {
  const Dims listed = Joined(lists);
  Dims others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(listed, axis) == 0) others.push_back(axis);
  }
  Require(std::ssize(listed) + std::ssize(others) == rank, "the axes {} must be distinct axes of a tensor of rank {}",
          listed, rank);
  return others;
}

Dims Joined(std::initializer_list<Span<const int64_t>> lists) {
  Dims all;
  for (const Span<const int64_t>& list : lists) {
    for (const int64_t value : list) all.push_back(value);
  }
  return all;
}

Dims Picked(const Dims& values, Span<const int64_t> axes) {
  Dims picked;
  for (const int64_t axis : axes) picked.push_back(values[axis]);
  return picked;
}

std::optional<Dims> CountedInts(ShapeContext& c, int i, int64_t count, std::string_view what) {
  const int64_t given = c.input(i).num_elements();
  Require(given < 0 || given == count, "{} must have {} elements, but has the shape {}", what, count, c.input(i));
  const Tensor* value = c.value(i);
  if (value != nullptr) return IntsOf(*value);
  return count == 0 ? std::optional(Dims()) : std::nullopt;
}

Tensor BoxOf(ThreadPool& pool, const Tensor& x, const TensorShape& box, const Layout& from) {
  Tensor out(x.dtype(), box);
  StridedCopy::Into(x.dtype(), box, from).Run(pool, out.data(), x.data());
  return out;
}

Tensor Transposed(ThreadPool& pool, const Tensor& x, const Dims& order) {
  const TensorShape shape = Picked(x.shape().dim_sizes(), order);
  Dims moved;
  for (const int64_t axis : order) {
    if (x.shape()[axis] != 1) moved.push_back(axis);
  }
  if (std::ranges::is_sorted(moved) || x.NumElements() == 0) return x.Reshaped(shape);
  return BoxOf(pool, x, shape, {Picked(StridesOf(x.shape()), order), 0});
}

Dims OffsetsOf(const Dims& box, const Dims& strides) {
  Dims offsets(TensorShape(box).num_elements(), 0);
  if (offsets.empty()) return offsets;
  int64_t done = 1;
  for (int64_t axis = std::ssize(box) - 1; axis >= 0; --axis) {
    for (int64_t i = done; i < done * box[axis]; ++i) offsets[i] = offsets[i - done] + strides[axis];
    done *= box[axis];
  }
  return offsets;
}

int64_t Spacing::SizeAlong(int axis, int64_t size) const {
  // Far beyond any tensor, and small enough that sums of a few cannot overflow.
  constexpr int64_t kLargest = int64_t{1} << 60;
  Require(interior[axis] >= 0, "the interior padding {} must not be negative", interior);
  for (const int64_t amount : {low[axis], high[axis], interior[axis]})
    Require(amount > -kLargest && amount < kLargest, "a padding of {} is out of range", amount);
  if (size == kUnknownDim) return size;
  const int64_t spread = size == 0 ? 0 : CheckedAdd(size, CheckedMul(size - 1, interior[axis]));
  return CheckedAdd(spread, low[axis] + high[axis]);
}

void Spacing::Apply(ThreadPool& pool, const Tensor& x, const Tensor& filler, Tensor& out) const {
  ParallelFill(pool, out, filler);
  Layout to = Layout::Of(out.shape());
  Layout from = Layout::Of(x.shape());
  Dims box;
  for (int axis = 0; axis < x.dims(); ++axis) {
    const int64_t step = interior[axis] + 1;
    const auto cut = [&](int64_t margin) { return margin < 0 ? (step - 1 - margin) / step : 0; };
    box.push_back(x.dim_size(axis) - cut(low[axis]) - cut(high[axis]));
    if (box.back() <= 0) return;
    from.Slice(axis, cut(low[axis]));
    to.Slice(axis, low[axis] + cut(low[axis]) * step, box.back() > 1 ? step : 1);
  }
  StridedCopy(x.dtype(), box, to, from).Run(pool, out.data(), x.data());
}

Windows::Windows(Dims sizes, Dims strides, const Dims& padding, const Dims& base_dilations, Dims dilations)
    : sizes(std::move(sizes)), strides(std::move(strides)), dilations(std::move(dilations)) {
  for (size_t axis = 0; axis < base_dilations.size(); ++axis) {
    Require(this->strides[axis] > 0 && this->dilations[axis] > 0 && base_dilations[axis] > 0,
            "the strides {} and the dilations {} and {} must be positive", this->strides, base_dilations,
            this->dilations);
    spacing.low.push_back(padding[2 * axis]);
    spacing.high.push_back(padding[2 * axis + 1]);
    spacing.interior.push_back(base_dilations[axis] - 1);
  }
}

bool Windows::LeaveAlone(int axis) const {
  return sizes[axis] == 1 && strides[axis] == 1 && spacing.low[axis] == 0 && spacing.high[axis] == 0 &&
         spacing.interior[axis] == 0;
}

int64_t Windows::Reach(int axis) const {
  Require(sizes[axis] > 0, "the sizes of the window {} must be positive", sizes);
  return CheckedAdd(CheckedMul(sizes[axis] - 1, dilations[axis]), 1);
}

int64_t Windows::CountAlong(int axis, int64_t size) const {
  const int64_t padded = spacing.SizeAlong(axis, size);
  const int64_t reach = Reach(axis);
  if (size == kUnknownDim) return size;
  return padded < reach ? 0 : (padded - reach) / strides[axis] + 1;
}

}  // namespace runnel::xla
