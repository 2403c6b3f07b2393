
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

TEST(Sparse, ProductAgreesWithTheDenseOne) {
  constexpr int64_t kRows = 150;
  Tensor indices(DT_INT64, {kRows * 10, 2});
  for (int64_t i = 0; i < indices.dim_size(0); ++i) {
    indices.base<int64_t>()[2 * i] = i / 10;
    indices.base<int64_t>()[2 * i + 1] = i % 10 * 7 + i / 10 % 7;
  }
  const Tensor values = Random(DT_FLOAT, {kRows * 10}, 1);
  const Tensor shape = Vec<int64_t>({kRows, 70});
  const Tensor b = Random(DT_FLOAT, {70, 45}, 2);
  const Tensor dense = RunOp("SparseToDense", {indices, shape, values, Tensor(0.0F)});
  EXPECT_TRUE(Near(RunOp("SparseTensorDenseMatMul", {indices, values, shape, b}, {}, {.threads = 3}),
                   RunOp("MatMul", {dense, b})));
}

TEST(Sparse, IndicesOutOfBoundsAreRefused) {
  const Tensor values = Vec<float>({1});
  const Tensor shape = Vec<int64_t>({2, 2});
  const Tensor dense = Random(DT_FLOAT, {2, 2}, 1);
  for (const int64_t row : {int64_t{-1}, int64_t{2}, int64_t{1} << 62}) {
    const Tensor indices = Make<int64_t>({1, 2}, {row, 0});
    for (const char* op : {"SparseTensorDenseMatMul", "SparseTensorDenseAdd", "SparseDenseCwiseMul"}) {
      EXPECT_EQ(CodeOf(op, {indices, values, shape, dense}), kInvalid) << op;
    }
    EXPECT_EQ(CodeOf("SparseToDense", {indices, shape, values, Tensor(0.0F)}), kInvalid);
    EXPECT_EQ(CodeOf("SparseFillEmptyRows", {indices, values, shape, Tensor(0.0F)}), kInvalid);
  }
}

}  // namespace
}  // namespace runnel::test
