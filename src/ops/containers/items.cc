#include "ops/containers/items.h"

namespace runnel {
namespace {

// Writes `item`, which must have the shape `shape`, at `offset` elements into `to`.
void PlaceItem(Tensor& to, int64_t offset, const TensorShape& shape, const Tensor& item) {
  if (item.dtype() == DT_INVALID) {
    Tensor part = to.Reshaped({to.NumElements()}).Slice(offset, offset + shape.num_elements());
    return SetZero(part);
  }
  Require(item.dtype() == to.dtype(), "an item has the type {} instead of {}", item.dtype(), to.dtype());
  Require(item.shape().IsSameSize(shape), "an item has the shape {} instead of {}", item.shape(), shape);
  CopyElements(to, offset, item, 0, item.NumElements());
}

}  // namespace

void RequireItemCount(int64_t count) {
  constexpr int64_t kMaxItems = int64_t{1} << 26;
  Require(count >= 0, "the number of items must not be negative, but is {}", count);
  if (count > kMaxItems)
    Fail(StatusCode::kResourceExhausted, "{} items are more than the limit of {}", count, kMaxItems);
}

Shape StackedShape(int64_t count, const Shape& item) {
  Shape stacked = item;
  stacked.InsertDim(0, count);
  return stacked;
}

Shape ItemShape(const Shape& stacked) {
  Require(stacked.rank() != 0, "expected at least a vector, but got a scalar");
  return stacked.unknown_rank() ? stacked : stacked.Sub(1);
}

void StackItems(Tensor& to, FunctionRef<const Tensor&(int64_t)> item) {
  const TensorShape shape = to.shape().Sub(1);
  for (int64_t i = 0; i < to.dim_size(0); ++i) PlaceItem(to, i * shape.num_elements(), shape, item(i));
}

void ConcatItems(Tensor& to, Span<const int64_t> lengths, FunctionRef<const Tensor&(int64_t)> item) {
  TensorShape shape = to.shape();
  int64_t offset = 0;
  for (int64_t i = 0; i < lengths.size(); ++i) {
    shape.set_dim(0, lengths[i]);
    PlaceItem(to, offset, shape, item(i));
    offset += shape.num_elements();
  }
}

std::vector<Tensor> UnstackRows(const Tensor& from) {
  RequireItemCount(from.dim_size(0));
  std::vector<Tensor> rows;
  rows.reserve(from.dim_size(0));
  for (int64_t i = 0; i < from.dim_size(0); ++i) rows.push_back(from.SubSlice(i));
  return rows;
}

std::vector<Tensor> SplitRows(const Tensor& from, Span<const int64_t> lengths) {
  const int64_t rows = from.dim_size(0);
  std::vector<Tensor> parts;
  parts.reserve(lengths.size());
  int64_t start = 0;
  for (const int64_t length : lengths) {
    Require(length >= 0 && length <= rows - start, "the lengths {} do not add up to the {} rows", lengths, rows);
    parts.push_back(from.Slice(start, start + length));
    start += length;
  }
  Require(start == rows, "the lengths add up to {}, but there are {} rows", start, rows);
  return parts;
}

}  // namespace runnel
