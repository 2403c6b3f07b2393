#include "ops/linalg/batch.h"

#include <algorithm>
#include <limits>

namespace runnel::linalg {
namespace {

Tensor Part(const Tensor& tensor, int64_t index, int64_t count) {
  return {tensor.dtype(), {count}, tensor.base<char>() + index * count * ElementSize(tensor.dtype()), nullptr};
}

}  // namespace

Shape SquareInput(ShapeContext& c, int i) {
  const Shape& input = c.input_at_least(i, 2);
  Require(input[-2] == input[-1] || input[-2] == kUnknownDim || input[-1] == kUnknownDim,
          "the matrices must be square, but have shape {}", input);
  const int64_t side = MergeDims(input[-2], input[-1]);
  return WithTail(input, {side, side});
}

void SquareShape(ShapeContext& c) { c.set_output(0, SquareInput(c, 0)); }

Shape WithTail(const Shape& matrices, const Shape& tail) { return matrices.Sub(0, -2).Concatenate(tail); }

void BatchItem::SetNan(int i) const {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  Set(i, std::vector<Complex>(k_.output(i).NumElements() / batch_.num_elements(), {kNan, kNan}));
}

void BatchItem::Read(int i, Tensor to) const {
  const Tensor& input = k_.input(i);
  int64_t source = 0, stride = 1, rest = index_;
  for (int axis = 1; axis <= input.dims() - 2; ++axis) {
    const int64_t size = input.dim_size(-2 - axis);
    if (size > 1) source += rest % size * stride;
    rest /= batch_[-axis];
    stride *= size;
  }
  CastElements(Part(input, source, to.NumElements()), to);
}

void BatchItem::Write(int i, const Tensor& from) const {
  Tensor to = Part(k_.output(i), index_, from.NumElements());
  CastElements(from, to);
}

void ForEachItem(KernelContext& k, FunctionRef<void(const BatchItem&)> body) {
  bool has_results = false;
  for (int i = 0; i < k.num_outputs(); ++i) has_results |= k.output(i).NumElements() > 0;
  if (!has_results) return;
  Shape shape = TensorShape();
  int64_t elements = 0;
  for (int i = 0; i < k.num_inputs(); ++i) {
    if (k.input(i).dims() < 2) continue;
    shape = BroadcastShapes(shape, k.input(i).shape().Sub(0, -2));
    elements += k.input(i).shape().Sub(-2).num_elements();
  }
  const TensorShape batch = TensorShape::From(shape);
  k.pool().For(batch.num_elements(), 1000 + 50 * elements, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(BatchItem(k, batch, index));
  });
}

double EpsilonOf(DataType type) {
  return type == DT_DOUBLE || type == DT_COMPLEX128 ? std::numeric_limits<double>::epsilon()
                                                    : std::numeric_limits<float>::epsilon();
}

}  // namespace runnel::linalg
