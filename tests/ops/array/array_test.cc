// Array ops against slow references, on tensors large enough to be vectorised and shared among threads.

#include <cmath>
#include <numeric>

#include "ops/array/references.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};

TEST(Array, Transpose) {
  ForTensors([](const Tensor& x, const auto& below) {
    Dims order(x.dims());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t& axis : order) std::swap(axis, order[below(x.dims())]);
    const Tensor want = Remapped(x, Permute(x.shape().dim_sizes(), order),
                                 [&](const Dims& at) { return Permute(at, InversePermutation(order)); });
    EXPECT_TRUE(SameContents(RunOp("Transpose", {x, Ints(order)}, {}, kThreaded), want));
  });
}

TEST(Array, StridedSlice) {
  ForTensors([](const Tensor& x, const auto& below) {
    if (x.NumElements() == 0) return;
    Dims begin;
    Dims steps;
    Dims sizes;
    for (const int64_t size : x.shape().dim_sizes()) {
      begin.push_back(below(size));
      steps.push_back(Dims{1, 1, 2, -1, -3}[below(5)]);
      sizes.push_back((steps.back() > 0 ? size - 1 - begin.back() : begin.back()) / std::abs(steps.back()) + 1);
    }
    const Tensor want = Remapped(x, sizes, [&](Dims at) {
      for (int i = 0; i < x.dims(); ++i) at[i] = begin[i] + at[i] * steps[i];
      return at;
    });
    EXPECT_TRUE(SameContents(
        RunOp("StridedSlice", {x, Ints(begin), Ints(begin), Ints(steps)}, {{"end_mask", 15}}, kThreaded), want));
  });
}

TEST(Array, PadAndTile) {
  ForTensors([](const Tensor& x, const auto& below) {
    Dims margins;
    Dims multiples;
    Dims padded = x.shape().dim_sizes();
    Dims tiled = padded;
    for (int i = 0; i < x.dims(); ++i) {
      margins.push_back(below(2));
      margins.push_back(below(3));
      multiples.push_back(1 + below(2));
      padded[i] += margins[2 * i] + margins[2 * i + 1];
      tiled[i] *= multiples[i];
    }
    EXPECT_TRUE(SameContents(RunOp("Pad", {x, Ints(margins).Reshaped({x.dims(), 2})}, {}, kThreaded),
                             Remapped(x, padded, [&](Dims at) {
                               for (int i = 0; i < x.dims(); ++i) at[i] -= margins[2 * i];
                               return at;
                             })));
    EXPECT_TRUE(SameContents(RunOp("Tile", {x, Ints(multiples)}, {}, kThreaded), Remapped(x, tiled, [&](Dims at) {
                               for (int i = 0; i < x.dims(); ++i) at[i] %= x.dim_size(i);
                               return at;
                             })));
  });
}

TEST(Array, SplitAndConcatUndoEachOther) {
  ForTensors([](const Tensor& x, const auto& below) {
    const auto axis = static_cast<int32_t>(below(x.dims()));
    const int64_t first = below(x.dim_size(axis) + 1);
    const std::vector<Tensor> parts =
        RunOps("SplitV", {x, Ints({first, 0, -1}), Tensor(axis)}, {{"num_split", 3}}, kThreaded);
    EXPECT_TRUE(SameContents(parts[2], Remapped(x, parts[2].shape(), [&](Dims at) {
                               at[axis] += first;
                               return at;
                             })));
    EXPECT_TRUE(SameContents(RunOp("ConcatV2", {parts, Tensor(axis)}, {}, kThreaded), x));
  });
}

}  // namespace
}  // namespace runnel::test
