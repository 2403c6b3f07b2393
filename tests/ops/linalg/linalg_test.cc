#include <cmath>

#include "ops/evaluate.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr RunMode kThreaded = {.threads = 3};

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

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

}  // namespace
}  // namespace runnel::test
