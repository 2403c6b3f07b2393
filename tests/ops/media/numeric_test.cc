// Linear algebra, special functions, FFTs, quantisation and recurrent cells.

#include <cmath>
#include <functional>
#include <numbers>

#include "ops/evaluate.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
constexpr RunMode kThreaded{.threads = 3};

Tensor Dot(const Tensor& a, const Tensor& b, bool adjoint_b = false) {
  return RunOp("BatchMatMulV2", {a, b}, {{"adj_y", adjoint_b}});
}
Tensor Diagonal(const Tensor& values) { return RunOp("MatrixDiag", {values}); }

class LinearAlgebra : public testing::TestWithParam<DataType> {
 protected:
  static Tensor Matrices(int64_t rows, int64_t columns, uint64_t seed = 1) {
    return Random(GetParam(), {4, rows, columns}, seed);
  }
  static testing::AssertionResult Same(const Tensor& got, const Tensor& want) {
    return Near(got, want, GetParam() == DT_FLOAT ? 2e-3 : 1e-9);
  }
};

TEST_P(LinearAlgebra, FactorsMultiplyBack) {
  for (const auto& [rows, columns] : {std::pair{40, 40}, {37, 5}, {5, 37}, {1, 1}}) {
    const Tensor a = Matrices(rows, columns);
    for (const bool full : {false, true}) {
      const std::vector<Tensor> qr = RunOps("Qr", {a}, {{"full_matrices", full}}, kThreaded);
      EXPECT_TRUE(Same(Dot(qr[0], qr[1]), a));
    }
    const std::vector<Tensor> svd = RunOps("Svd", {a}, {}, kThreaded);
    EXPECT_TRUE(Same(Dot(Dot(svd[1], Diagonal(svd[0])), svd[2], true), a));
  }
  const Tensor x = Matrices(40, 60), gram = Dot(x, x, true), lower = RunOp("Cholesky", {gram}, {}, kThreaded);
  EXPECT_TRUE(Same(Dot(lower, lower, true), gram));
  const std::vector<Tensor> eigen = RunOps("SelfAdjointEigV2", {gram}, {}, kThreaded);
  EXPECT_TRUE(Same(Dot(Dot(eigen[1], Diagonal(eigen[0])), eigen[1], true), gram));
  const Tensor root = RunOp("MatrixSquareRoot", {gram}, {}, kThreaded);
  EXPECT_TRUE(Same(Dot(root, root), gram));
}

TEST_P(LinearAlgebra, SolutionsSolve) {
  const Tensor a = Matrices(33, 33), wide = Matrices(33, 50), right = Matrices(33, 3, 2);
  EXPECT_TRUE(Same(Dot(a, RunOp("MatrixSolve", {a, right}, {}, kThreaded)), right));
  EXPECT_TRUE(Same(Dot(a, Dot(RunOp("MatrixInverse", {a}), right)), right));
  for (const bool fast : {false, true}) {
    EXPECT_TRUE(Same(Dot(wide, RunOp("MatrixSolveLs", {wide, right, Tensor(0.0)}, {{"fast", fast}})), right));
  }
  const Tensor bands = Matrices(3, 33), x = RunOp("TridiagonalSolve", {bands, right});
  const std::vector<Tensor> rows = RunOps("Split", {Tensor(1), bands}, {{"num_split", 3}});
  EXPECT_TRUE(Same(RunOp("TridiagonalMatMul", {rows[0], rows[1], rows[2], x}), right));
}

TEST_P(LinearAlgebra, EmptyMatricesWork) {
  const Tensor none = Matrices(0, 0), tall = Matrices(3, 0);
  for (const char* op : {"Cholesky", "MatrixInverse", "MatrixSquareRoot", "Lu", "Qr"})
    EXPECT_EQ(RunOp(op, {none}).shape(), none.shape());
  EXPECT_TRUE(Same(RunOp("MatrixDeterminant", {none}), CastTo(Vec({1, 1, 1, 1}), GetParam())));
  const Tensor identity = Diagonal(RunOp("OnesLike", {Matrices(3, 1).Reshaped({4, 3})}));
  EXPECT_TRUE(Same(RunOps("Svd", {tall}, {{"full_matrices", true}})[1], identity));
  for (const bool fast : {false, true}) {
    EXPECT_TRUE(Same(RunOp("MatrixSolveLs", {Matrices(0, 3), Matrices(0, 2), Tensor(0.0)}, {{"fast", fast}}),
                     Zeros(GetParam(), {4, 3, 2})));
  }
}

TEST_P(LinearAlgebra, BadMatricesAreRefused) {
  EXPECT_EQ(CodeOf("MatrixInverse", {Zeros(GetParam(), {2, 2})}), kInvalid);
  EXPECT_EQ(CodeOf("Cholesky", {Matrices(2, 3)}), kInvalid);
  EXPECT_EQ(CodeOf("MatrixSolve", {Matrices(3, 3), Matrices(2, 3)}), kInvalid);
  EXPECT_EQ(CodeOf("BandedTriangularSolve", {Matrices(4, 3), Matrices(3, 1)}), kInvalid);
  EXPECT_EQ(CodeOf("TridiagonalSolve", {Matrices(2, 3), Matrices(3, 1)}), kInvalid);
}

INSTANTIATE_TEST_SUITE_P(, LinearAlgebra, testing::Values(DT_FLOAT, DT_DOUBLE, DT_COMPLEX128));

TEST(MatrixFunctions, ExponentialUndoesLogarithm) {
  const Tensor a = Random(DT_COMPLEX128, {3, 6, 6}, 1, -5, 5);
  EXPECT_TRUE(Near(EvaluateOp("MatrixExponential", {}, {RunOp("MatrixLogarithm", {a})}, {DT_COMPLEX128})[0], a, 1e-10));
}

TEST(MatrixFunctions, NanEndsIterations) {
  const Tensor a = Make<complex128>({2, 2}, {NAN, 1, 2, INFINITY});
  for (const char* op : {"Svd", "MatrixSquareRoot", "MatrixLogarithm"})
    EXPECT_TRUE(std::isnan(RunOp(op, {a}).base<complex128>()->real())) << op;
}

TEST(MatrixFunctions, EigenvaluesNearTheLargestDoubleDoNotOverflow) {
  const Tensor a = Make<complex128>({2, 2}, {0, 1.5e308, 1.5e308, 0});
  const Tensor values = RunOps("Eig", {a}, {{"Tout", DT_COMPLEX128}, {"compute_v", false}})[0];
  for (const complex128 value : values.values<complex128>()) EXPECT_NEAR(std::abs(value) / 1.5e308, 1, 1e-12);
}

// Simpson's rule from 0 to x.
double Integral(double x, const std::function<double(double)>& f) {
  constexpr int kSteps = 20000;
  double sum = f(0) + f(x);
  for (int i = 1; i < kSteps; ++i) sum += (i % 2 == 1 ? 4 : 2) * f(x * i / kSteps);
  return sum * x / kSteps / 3;
}

// The points lie on both sides of each change of method.
TEST(SpecialFunctions, MatchTheirIntegrals) {
  const auto expect = [](const char* op, double x, double want) {
    EXPECT_TRUE(Near(RunOp(op, {Tensor(x)}), Tensor(want), 1e-9)) << op << x;
  };
  for (const double x : {0.3, 0.9, 2.49, 2.51, 6.49, 6.51, 8.1}) {
    expect("Dawsn", -x, -Integral(x, [&](double t) { return std::exp(t * t - x * x); }));
    expect("FresnelCos", x, Integral(x, [](double t) { return std::cos(std::numbers::pi / 2 * t * t); }));
    expect("FresnelSin", -x, -Integral(x, [](double t) { return std::sin(std::numbers::pi / 2 * t * t); }));
    expect("Spence", x, Integral(x - 1, [](double t) { return t == 0 ? -1 : -std::log1p(t) / t; }));
  }
  for (const double x : {0.1, 5.0, 44.9, 45.1}) {
    expect("Expint", x,
           std::numbers::egamma + std::log(x) + Integral(x, [](double t) { return t == 0 ? 1 : std::expm1(t) / t; }));
  }
}

TEST(SpecialFunctions, ExpIsWithinOneUlp) {
  const Tensor x = Random(DT_FLOAT, {20000}, 1, -80, 80), y = RunOp("Exp", {x});
  for (int64_t i = 0; i < x.NumElements(); ++i) {
    const double want = std::exp(double{x.base<float>()[i]});
    ASSERT_LT(std::abs(y.base<float>()[i] - want), std::ldexp(1, std::ilogb(want) - 23)) << x.base<float>()[i];
  }
}

TEST(SpecialFunctions, InversesAreNanOutsideTheirDomain) {
  EXPECT_TRUE(Near(RunOp("Ndtri", {Vec({-0.1, 0.0, 1.1})}), Vec<double>({NAN, -INFINITY, NAN})));
  EXPECT_TRUE(Near(RunOp("Erfinv", {Vec({-1.1, 1.0, 1.1})}), Vec<double>({NAN, INFINITY, NAN})));
}

// Lengths of every kind: powers of two, mixed radices and a large prime.
TEST(Fft, MatchesTheDefinition) {
  for (const int32_t length : {1, 2, 12, 64, 105, 211, 400}) {
    const Tensor signal = Random(DT_DOUBLE, {9, length}, length), wide = CastTo(signal, DT_COMPLEX128);
    Tensor basis(DT_COMPLEX128, {length, length});
    for (int i = 0; i < length * length; ++i) {
      basis.base<complex128>()[i] =
          std::polar(1.0, -2 * std::numbers::pi * (i / length * (i % length) % length) / length);
    }
    const Tensor want = Dot(wide, basis), half = RunOp("Slice", {want, Vec({0, 0}), Vec({9, length / 2 + 1})});
    EXPECT_TRUE(Near(RunOp("FFT", {wide}, {}, kThreaded), want, 1e-10)) << length;
    EXPECT_TRUE(Near(RunOp("IFFT", {want}, {}, kThreaded), wide, 1e-10)) << length;
    EXPECT_TRUE(Near(RunOp("RFFT", {CastTo(signal, DT_FLOAT), Vec({length})}), CastTo(half, DT_COMPLEX64), 1e-4))
        << length;
    EXPECT_TRUE(Near(RunOp("IRFFT", {half, Vec({length})}, {{"Treal", DT_DOUBLE}}), signal, 1e-10)) << length;
  }
}

TEST(Quantization, RoundTripsWithinAStep) {
  const Tensor x = Random(DT_FLOAT, {50, 3, 70}, 1), mins = Vec({-1.0f, -1.5f, -2.0f}), maxes = Vec({1.0f, 2.0f, 1.0f});
  for (const char* mode : {"MIN_COMBINED", "MIN_FIRST", "SCALED"}) {
    for (const DataType type : {DT_QINT8, DT_QINT16, DT_QINT32}) {
      const std::vector<Tensor> q =
          RunOps("QuantizeV2", {x, mins, maxes}, {{"T", type}, {"mode", mode}, {"axis", 1}}, kThreaded);
      EXPECT_TRUE(Near(RunOp("Dequantize", {q[0], q[1], q[2]}, {{"mode", mode}, {"axis", 1}}), x,
                       type == DT_QINT8 ? 0.01 : 1e-4))
          << mode;
    }
  }
  EXPECT_EQ(CodeOf("QuantizeV2", {x, mins, maxes}, {{"T", DT_QINT8}, {"axis", 2}}), kInvalid);
}

TEST(Quantization, ALayerIsNearItsFloatVersion) {
  const auto quantize = [](const Tensor& x) {
    return RunOps("QuantizeV2", {x, Tensor(-1.0f), Tensor(1.0f)}, {{"T", DT_QUINT8}, {"mode", "MIN_FIRST"}});
  };
  const Tensor x = Random(DT_FLOAT, {5, 20}, 1), w = Random(DT_FLOAT, {20, 7}, 2), bias = Random(DT_FLOAT, {7}, 3);
  const std::vector<Tensor> a = quantize(x), b = quantize(w), c = quantize(bias);
  const Attrs to_bytes{{"out_type", DT_QUINT8}};
  std::vector<Tensor> y = RunOps("QuantizedMatMul", {a[0], b[0], a[1], a[2], b[1], b[2]});
  y = RunOps("QuantizeDownAndShrinkRange", {y[0], y[1], y[2]}, to_bytes);
  y = RunOps("QuantizedBiasAdd", {y[0], c[0], y[1], y[2], c[1], c[2]}, {{"out_type", DT_QINT32}});
  const std::vector<Tensor> range = RunOps("RequantizationRange", {y[0], y[1], y[2]});
  y = RunOps("Requantize", {y[0], y[1], y[2], range[0], range[1]}, to_bytes);
  y = RunOps("QuantizedRelu", {y[0], y[1], y[2]});
  EXPECT_TRUE(Near(RunOp("Dequantize", {y[0], y[1], y[2]}, {{"mode", "MIN_FIRST"}}),
                   RunOp("Relu", {RunOp("BiasAdd", {Dot(x, w), bias})}), 0.06));
}

// Constant weights are packed, and fed ones are not.
TEST(Lstm, ASequenceIsItsSteps) {
  const Tensor x = Random(DT_FLOAT, {4, 9, 30}, 1), start = Random(DT_FLOAT, {9, 70}, 2),
               peep = Random(DT_FLOAT, {70}, 3);
  const Tensor w = Random(DT_FLOAT, {100, 280}, 4, -0.2, 0.2), bias = Random(DT_FLOAT, {280}, 5);
  const Attrs attrs{{"use_peephole", true}, {"cell_clip", 0.9}};
  TestGraph graph(kThreaded);
  const std::string steps = graph.Placeholder(DT_INT64), state = graph.Constant(start), peeps = graph.Constant(peep);
  const std::string node = graph.Op(
      "BlockLSTM",
      {steps, graph.Constant(x), state, state, graph.Constant(w), peeps, peeps, peeps, graph.Constant(bias)}, attrs);
  const Tensor hidden = graph.Run({{steps, Tensor(int64_t{3})}}, {node + ":6"})[0];
  std::vector<Tensor> last(7, start);
  for (int step = 0; step < 3; ++step) {
    last = RunOps("LSTMBlockCell", {x.SubSlice(step), last[1], last[6], w, peep, peep, peep, bias}, attrs);
    EXPECT_TRUE(Near(hidden.SubSlice(step), last[6]));
  }
  EXPECT_TRUE(Near(hidden.SubSlice(3), Zeros(DT_FLOAT, {9, 70})));
  EXPECT_THROW(graph.Run({{steps, Tensor(int64_t{5})}}, {node}), StatusError);
}

}  // namespace
}  // namespace runnel::test
