// Gradients that TensorFlow's own Python lacks: of gradient ops, of single cells and the like.

#include "support/gradient_cases.h"

namespace runnel::test {
namespace {

Tensor X(const TensorShape& shape, uint64_t seed = 1) { return Random(DT_FLOAT, shape, seed); }

const GradientCases kCases([] {
  const Attrs window = {{"ksize", Dims{1, 2, 2, 1}}, {"strides", Dims{1, 2, 2, 1}}, {"padding", "VALID"}};
  const Tensor argmax = Make<int64_t>({1, 1, 2, 1}, {4, 3});
  std::vector<GradientCase> cases = {
      {"AdjustContrastv2", {X({2, 2, 3, 2}), Tensor(1.5F)}},
      {"ResizeNearestNeighborGrad", {X({1, 3, 5, 2}), Vec<int32_t>({2, 3})}},
      {"MaxPoolGradWithArgmax", {X({1, 2, 4, 1}), X({1, 1, 2, 1}), argmax}, window},
      {"MaxPoolGradGradWithArgmax", {X({1, 2, 4, 1}), X({1, 2, 4, 1}, 2), argmax}, window},
      {"QuantizeAndDequantizeV4Grad", {X({3}), Vec<float>({-2, 0.5, 2}), Tensor(-1.0F), Tensor(1.0F)}},
      {"GRUBlockCell", {X({2, 3}), X({2, 2}, 2), X({5, 4}, 3), X({5, 2}, 4), X({4}, 5), X({2}, 6)}, {}, {}, {3}},
      {"LSTMBlockCell",
       {X({2, 3}), X({2, 2}, 2), X({2, 2}, 3), X({5, 8}, 4), X({2}, 5), X({2}, 6), X({2}, 7), X({8}, 8)},
       {{"use_peephole", true}},
       {},
       {1, 6}},
  };
  for (const char* op : {"ResizeBilinearGrad", "ResizeBicubicGrad"})
    cases.push_back({op, {X({1, 3, 5, 2}), X({1, 2, 3, 2})}, {{"half_pixel_centers", true}}});
  for (const char* op : {"Mod", "TruncateMod"})
    cases.push_back({op, {Vec<double>({7.5, -7.5}), Make<double>({2, 1}, {2, -1.75})}});
  return cases;
});

}  // namespace
}  // namespace runnel::test
