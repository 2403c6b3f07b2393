// Products and convolutions as users build them. Floats run on the vector kernels and doubles on plain loops, so each
// checks the other.

#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

// Runs `op` on fed floats, and with one input constant, and compares both with the result for doubles.
void ExpectLikeDoubles(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs, int constant = 1) {
  std::vector<Argument> wide;
  for (const Tensor& input : inputs) wide.emplace_back(input.dtype() == DT_FLOAT ? CastTo(input, DT_DOUBLE) : input);
  const Tensor want = CastTo(RunOp(op, wide, attrs), DT_FLOAT);
  EXPECT_TRUE(Near(RunOp(op, {inputs.begin(), inputs.end()}, attrs, {.threads = 3}), want, 2e-4)) << op;

  TestGraph graph({.threads = 2});
  std::vector<OneOrList<std::string>> names;
  std::vector<std::pair<std::string, Tensor>> feeds;
  for (int i = 0; i < inputs.size(); ++i) {
    if (i != constant) feeds.emplace_back(graph.Placeholder(inputs[i].dtype()), inputs[i]);
    names.emplace_back(i == constant ? graph.Constant(inputs[i]) : feeds.back().first);
  }
  EXPECT_TRUE(Near(graph.Run(feeds, {graph.Op(op, names, attrs)})[0], want, 2e-4)) << op;
}

Tensor Floats(const TensorShape& shape) { return Random(DT_FLOAT, shape, shape.num_elements()); }
Tensor Sizes(const TensorShape& shape) { return IntVector(shape.dim_sizes(), DT_INT32); }

Tensor Einsum(const std::string& equation, std::vector<Tensor> inputs) {
  return RunOp("Einsum", {std::move(inputs)}, {{"equation", equation}});
}

TEST(MatMul, KnownProducts) {
  const Tensor a = Make<int32_t>({2, 3}, {1, 2, 3, -4, 5, 6});
  EXPECT_TRUE(Near(RunOp("MatMul", {a, a}, {{"transpose_b", true}}), Make<int32_t>({2, 2}, {14, 24, 24, 77})));
  const Tensor z = Make<complex64>({1, 1}, {{1, 2}});
  EXPECT_TRUE(Near(RunOp("BatchMatMulV2", {z, z}, {{"adj_x", true}}), Make<complex64>({1, 1}, {{5, 0}})));
  const Tensor bytes = Make<int8_t>({1, 1}, {-100});
  EXPECT_TRUE(Near(RunOp("BatchMatMulV3", {bytes, bytes}, {{"Tout", DT_INT32}}), Make<int32_t>({1, 1}, {10000})));
  EXPECT_TRUE(Near(RunOp("MatMul", {Floats({2, 0}), Floats({0, 3})}), Zeros(DT_FLOAT, {2, 3})));
}

TEST(MatMul, LargeAndBroadcast) {
  for (const int constant : {0, 1}) {
    ExpectLikeDoubles("MatMul", {Floats({70, 131}), Floats({131, 83})}, {}, constant);
    ExpectLikeDoubles("MatMul", {Floats({131, 70}), Floats({1, 131})}, {{"transpose_a", true}, {"transpose_b", true}},
                      constant);
    ExpectLikeDoubles("BatchMatMulV2", {Floats({3, 1, 20, 33}), Floats({4, 18, 33})}, {{"adj_y", true}}, constant);
    ExpectLikeDoubles("BatchMatMulV2", {Floats({5, 2, 20, 33}), Floats({33, 40})}, {}, constant);
  }
}

TEST(MatMul, RefusesShapesThatDoNotFit) {
  EXPECT_EQ(CodeOf("MatMul", {Floats({2, 3}), Floats({2, 3})}), StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOf("MatMul", {Floats({1, 2, 3}), Floats({3, 3})}), StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOf("BatchMatMul", {Floats({1, 2, 3}), Floats({2, 3, 3})}), StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOf("BatchMatMulV2", {Floats({3, 2, 3}), Floats({2, 3, 3})}), StatusCode::kInvalidArgument);
}

TEST(Einsum, KnownResults) {
  const Tensor m = Make<float>({2, 2}, {1, 2, 3, 4});
  EXPECT_TRUE(Near(Einsum("ii->", {m}), Tensor(5.0F)));
  EXPECT_TRUE(Near(Einsum("ij->jj", {m}), Make<float>({2, 2}, {4, 0, 0, 6})));
  EXPECT_TRUE(Near(Einsum("ij,kk->ji", {m, m}), Make<float>({2, 2}, {5, 15, 10, 20})));
  EXPECT_TRUE(Near(Einsum("...i,...i->...", {m, Vec<float>({1, -1})}), Vec<float>({-1, -1})));
}

TEST(Einsum, MessagesAreThoseThatClientsMatch) {
  const std::pair<std::string, std::string> cases[] = {{"ij,jk->ik", "dimension 3 at axis 0 of the input shaped [2,2]"},
                                                       {"ij,jk>ik", "Expecting exactly one"},
                                                       {"ij,jk->ik->i", "Expecting exactly one"},
                                                       {"ij->ji", "Expected 1 inputs but got: 2"},
                                                       {"ij,jk,kl->il", "Expecting 1 or 2 input"}};
  for (const auto& [equation, wanted] : cases) {
    const Status status = Catch([&] { Einsum(equation, {Floats({2, 3}), Floats({2, 2})}); });
    EXPECT_NE(status.message().find(wanted), std::string::npos) << status.message();
  }
}

TEST(Einsum, EqualsTransposesAndAProduct) {
  const auto transpose = [](const Tensor& x, const Dims& order) {
    return RunOp("Transpose", {x, IntVector(order, DT_INT32)});
  };
  const Tensor q = Floats({2, 19, 3, 24});
  const Tensor k = Floats({2, 21, 3, 24});
  const Tensor want = RunOp("BatchMatMulV2", {transpose(q, {0, 2, 1, 3}), transpose(k, {0, 2, 3, 1})});
  EXPECT_TRUE(Near(Einsum("aecd,abcd->acbe", {k, q}), want));
  EXPECT_TRUE(Near(Einsum("abcd,aecd->beca", {q, k}), transpose(want, {2, 3, 1, 0})));

  // The constant has to be rearranged before it is packed.
  const Tensor weights = Floats({24, 17, 3});
  TestGraph graph;
  const std::string x = graph.Placeholder(DT_FLOAT);
  const std::string y = graph.Op("Einsum", {std::vector{x, graph.Constant(weights)}}, {{"equation", "abcd,dec->abe"}});
  const Tensor flat = RunOp("MatMul", {q.Reshaped({38, 72}), transpose(weights, {2, 0, 1}).Reshaped({72, 17})});
  EXPECT_TRUE(Near(graph.Run({{x, q}}, {y})[0], flat.Reshaped({2, 19, 17})));
}

TEST(Einsum, RefusesBadEquations) {
  for (const char* equation : {"ij", "ij->k", "i->i", "ij,jk->ik", "i..j->ij", "...i->i", "ii->i", "ij->i->j"}) {
    EXPECT_EQ(CodeOf("Einsum", {std::vector{Floats({2, 3})}}, {{"equation", equation}}), StatusCode::kInvalidArgument)
        << equation;
  }
}

void ExpectConvolutionAndGradients(const std::string& op, const TensorShape& input, const TensorShape& filter,
                                   const Attrs& attrs) {
  const std::string version = op == "Conv3D" ? "V2" : "";
  const Tensor gradient = Floats(RunOp(op, {Floats(input), Floats(filter)}, attrs).shape());
  ExpectLikeDoubles(op, {Floats(input), Floats(filter)}, attrs);
  ExpectLikeDoubles(op + "BackpropInput" + version, {Sizes(input), Floats(filter), gradient}, attrs);
  ExpectLikeDoubles(op + "BackpropFilter" + version, {Floats(input), Sizes(filter), gradient}, attrs);
}

TEST(Convolution, KnownResult) {
  const Tensor image = Make<float>({1, 2, 3, 1}, {1, 2, 3, 4, 5, 6});
  const Tensor filter = Make<float>({2, 2, 1, 1}, {1, 10, 100, 1000});
  EXPECT_TRUE(Near(RunOp("Conv2D", {image, filter}, {{"strides", Dims{1, 1, 2, 1}}, {"padding", "SAME"}}),
                   Make<float>({1, 2, 2, 1}, {5421, 603, 54, 6})));
}

TEST(Convolution, EveryKind) {
  const Attrs same = {{"strides", Dims{1, 1, 1, 1}}, {"padding", "SAME"}};
  ExpectConvolutionAndGradients("Conv2D", {2, 17, 18, 32}, {3, 3, 32, 40}, same);
  ExpectConvolutionAndGradients("Conv2D", {2, 9, 8, 12}, {2, 3, 4, 18}, same);
  ExpectConvolutionAndGradients("Conv2D", {2, 5, 11, 12}, {3, 2, 5, 7},
                                {{"strides", Dims{1, 1, 2, 3}},
                                 {"dilations", Dims{1, 1, 2, 1}},
                                 {"data_format", "NCHW"},
                                 {"padding", "EXPLICIT"},
                                 {"explicit_paddings", Dims{0, 0, 0, 0, 5, 0, 1, 2}}});
  ExpectConvolutionAndGradients("Conv3D", {2, 5, 6, 7, 3}, {3, 2, 3, 3, 17},
                                {{"strides", Dims{1, 2, 1, 2, 1}}, {"padding", "SAME"}});
  ExpectConvolutionAndGradients("DepthwiseConv2dNative", {2, 9, 10, 20}, {3, 3, 20, 1}, same);
  ExpectConvolutionAndGradients("DepthwiseConv2dNative", {1, 9, 10, 5}, {2, 5, 5, 3},
                                {{"strides", Dims{1, 2, 2, 1}}, {"padding", "VALID"}});
}

TEST(Convolution, ConvTakesSeveralBatchDimensions) {
  const Tensor images = Floats({2, 3, 5, 5, 4});
  const Tensor filter = Floats({2, 2, 2, 6});
  Attrs attrs = {{"strides", Dims{1, 1, 1, 1}}, {"padding", "VALID"}};
  const Tensor want = RunOp("Conv2D", {images.Reshaped({6, 5, 5, 4}), filter}, attrs).Reshaped({2, 3, 4, 4, 6});
  attrs.Set("batch_dims", 2);
  attrs.Set("groups", 2);
  EXPECT_TRUE(Near(RunOp("Conv", {images, filter}, attrs), want));
}

TEST(Convolution, WithoutWinogradAnInfinityStaysInItsWindows) {
  Tensor image = Floats({1, 32, 32, 32});
  image.values<float>()[0] = INFINITY;
  setenv("RUNNEL_WINOGRAD", "0", 1);
  const Tensor result =
      RunOp("Conv2D", {image, Floats({3, 3, 32, 32})}, {{"strides", Dims{1, 1, 1, 1}}, {"padding", "SAME"}});
  unsetenv("RUNNEL_WINOGRAD");
  const Span<const float> values = result.values<float>();
  EXPECT_EQ(std::count_if(values.begin(), values.end(), [](float x) { return std::isinf(x); }), 4 * 32);
  EXPECT_EQ(std::count_if(values.begin(), values.end(), [](float x) { return std::isnan(x); }), 0);
}

TEST(Convolution, EmptyAndBadShapes) {
  const Attrs attrs = {{"strides", Dims{1, 1, 1, 1}}, {"padding", "VALID"}};
  const Tensor filter = Floats({2, 2, 3, 5});
  EXPECT_EQ(RunOp("Conv2D", {Floats({0, 4, 4, 3}), filter}, attrs).shape(), TensorShape({0, 3, 3, 5}));
  EXPECT_TRUE(
      Near(RunOp("Conv2DBackpropFilter", {Floats({0, 4, 4, 3}), Sizes(filter.shape()), Floats({0, 3, 3, 5})}, attrs),
           Zeros(DT_FLOAT, filter.shape())));
  EXPECT_EQ(CodeOf("Conv2D", {Floats({1, 4, 4, 4}), filter}, attrs), StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOf("Conv2D", {Floats({1, 4, 4, 6}), filter}, attrs), StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOf("Conv2DBackpropInput", {Sizes({1, 9, 9, 3}), filter, Floats({1, 3, 3, 5})}, attrs),
            StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOf("DepthwiseConv2dNative", {Floats({1, 4, 4, 6}), filter}, attrs), StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace runnel::test
