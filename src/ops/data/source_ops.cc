// Datasets of tensors in memory, and of numbers.

#include <limits>
#include <utility>

#include "ops/data/dataset.h"

namespace runnel {
namespace {

void TensorDataset(KernelContext& k) {
  SetDataset(k, 1, [element = InputTuple(k, 0)] {
    return [left = element](KernelContext&) mutable { return std::exchange(left, {}); };
  });
}

void SlicesShape(ShapeContext& c) {
  int64_t rows = kUnknownDim;
  for (int i = 0; i < c.num_inputs(); ++i) rows = MergeDims(rows, c.input_at_least(i, 1)[0]);
  ScalarShapes(c);
}

void Slices(KernelContext& k) {
  SetDataset(k, k.input(0).dim_size(0), [components = InputTuple(k, 0)] {
    return [components, row = int64_t{0}](KernelContext&) mutable {
      Tuple element;
      if (row == components[0].dim_size(0)) return element;
      for (const Tensor& component : components) element.push_back(component.SubSlice(row));
      ++row;
      return element;
    };
  });
}

void Range(KernelContext& k) {
  const int64_t start = ScalarInt(k.input(0));
  const int64_t stop = ScalarInt(k.input(1));
  const int64_t step = ScalarInt(k.input(2));
  Require(step != 0, "the step must not be 0");
  // Unsigned, since the distance between the ends may not fit otherwise.
  const auto first = static_cast<uint64_t>(start);
  const auto stride = static_cast<uint64_t>(step);
  uint64_t size = 0;
  if (step > 0 && start < stop) size = (static_cast<uint64_t>(stop) - first - 1) / stride + 1;
  if (step < 0 && start > stop) size = (first - static_cast<uint64_t>(stop) - 1) / (0 - stride) + 1;
  // That is how Python writes a counter without an end.
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  const int64_t count = stop == kMost || size > kMost ? kEndless : static_cast<int64_t>(size);
  SetDataset(k, count, [=, type = k.attrs().Types("output_types")[0]] {
    return [=, at = uint64_t{0}](KernelContext&) mutable {
      return at == size ? Tuple() : Tuple{CastTo(Tensor(static_cast<int64_t>(first + stride * at++)), type)};
    };
  });
}

const OpRecord kOps[] = {
    {.name = "TensorDataset", .shape = ScalarShapes, .run = TensorDataset},
    {.name = "TensorSliceDataset", .shape = SlicesShape, .run = Slices},
    {.name = "RangeDataset", .shape = ScalarShapes, .run = Range},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
