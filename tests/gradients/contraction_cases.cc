#include "support/gradient_cases.h"

namespace runnel::test {
namespace {

Tensor Values(const TensorShape& shape, DataType type = DT_DOUBLE) { return Random(type, shape, shape.num_elements()); }

void AddProducts(std::vector<GradientCase>& cases) {
  for (const bool turn_a : {false, true}) {
    for (const bool turn_b : {false, true}) {
      const TensorShape a = turn_a ? TensorShape({3, 2}) : TensorShape({2, 3});
      const TensorShape b = turn_b ? TensorShape({4, 3}) : TensorShape({3, 4});
      const auto batch = [](const Dims& dims, const TensorShape& matrix) {
        return Values(TensorShape::From(PartialTensorShape(dims).Concatenate(matrix)), DT_COMPLEX128);
      };
      const Attrs transposes = {{"transpose_a", turn_a}, {"transpose_b", turn_b}};
      cases.push_back({"MatMul", {batch({}, a), batch({}, b)}, transposes});
      cases.push_back({"BatchMatMulV2", {batch({2, 1}, a), batch({2}, b)}, {{"adj_x", turn_a}, {"adj_y", turn_b}}});
    }
  }
  cases.push_back({"SparseMatMul", {Values({2, 3}, DT_FLOAT), Values({4, 3}, DT_FLOAT)}, {{"transpose_b", true}}});
  cases.push_back({"BatchMatMul", {Values({2, 2, 3}), Values({2, 3, 4})}});
  cases.push_back({"BatchMatMulV3", {Values({2, 2, 3}), Values({3, 4})}, {{"Tout", DT_DOUBLE}}});
}

void AddEinsums(std::vector<GradientCase>& cases) {
  const auto add = [&](const char* equation, std::vector<Tensor> inputs) {
    cases.push_back({"Einsum", {std::move(inputs)}, {{"equation", equation}}});
  };
  add("ij->ji", {Values({2, 3})});
  add("iij->i", {Values({2, 2, 3})});
  add("i...j->...ii", {Values({2, 3, 2})});
  add("abc,cde->abde", {Values({2, 2, 3}, DT_COMPLEX128), Values({3, 2, 2}, DT_COMPLEX128)});
  add("...c,cd->...d", {Values({2, 2, 3}), Values({3, 2})});
  add("a...b,...bc->c...a", {Values({2, 1, 2, 3}), Values({3, 1, 3, 2})});
  add("aab...,...bcd->...c", {Values({2, 2, 3, 1}), Values({2, 3, 2, 2})});
}

void AddConvolution(std::vector<GradientCase>& cases, const std::string& op, const TensorShape& input,
                    const TensorShape& filter, const TensorShape& output, const Attrs& attrs) {
  const std::string version = op == "Conv3D" ? "V2" : "";
  const auto sizes = [](const TensorShape& shape) { return IntVector(shape.dim_sizes(), DT_INT32); };
  cases.push_back({op, {Values(input), Values(filter)}, attrs});
  cases.push_back({op + "BackpropInput" + version, {sizes(input), Values(filter), Values(output)}, attrs});
  cases.push_back({op + "BackpropFilter" + version, {Values(input), sizes(filter), Values(output)}, attrs});
}

const GradientCases kCases([] {
  std::vector<GradientCase> cases;
  AddProducts(cases);
  AddEinsums(cases);
  AddConvolution(cases, "Conv2D", {2, 4, 3, 4}, {2, 2, 2, 2}, {2, 2, 3, 2},
                 {{"strides", Dims{1, 2, 1, 1}}, {"dilations", Dims{1, 1, 2, 1}}, {"padding", "SAME"}});
  AddConvolution(cases, "Conv2D", {1, 2, 3, 3}, {2, 2, 2, 3}, {1, 3, 3, 4},
                 {{"strides", Dims{1, 1, 1, 1}},
                  {"data_format", "NCHW"},
                  {"padding", "EXPLICIT"},
                  {"explicit_paddings", Dims{0, 0, 0, 0, 1, 0, 0, 2}}});
  AddConvolution(cases, "Conv3D", {1, 3, 2, 3, 2}, {2, 1, 2, 2, 2}, {1, 2, 2, 1, 2},
                 {{"strides", Dims{1, 1, 1, 2, 1}}, {"padding", "VALID"}});
  AddConvolution(cases, "DepthwiseConv2dNative", {1, 4, 3, 2}, {3, 2, 2, 2}, {1, 2, 2, 4},
                 {{"strides", Dims{1, 2, 2, 1}}, {"padding", "SAME"}});
  return cases;
});

}  // namespace
}  // namespace runnel::test
