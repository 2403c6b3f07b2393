// A product of two matrices of floats, with its epilogue.

#include "ops/contraction/matmul.h"
#include "ops/contraction/weights.h"
#include "ops/core/epilogue.h"
#include "ops/stored_weight.h"

namespace runnel {
namespace {

void ProductShape(ShapeContext& c) {
  const auto& op = CoreOf<ProductOp>(c.attrs());
  const auto form = [](bool transposed) { return transposed ? MatrixForm::kTransposed : MatrixForm::kPlain; };
  c.set_output(0, MatMulShape(c.input(0, 2), c.input(1, 2), form(op.transpose_a), form(op.transpose_b)));
}

Kernel PrepareProduct(KernelContext& k) {
  const auto& op = CoreOf<ProductOp>(k.attrs());
  const int64_t rows = k.output_shape(0)[0];
  const int64_t columns = k.output_shape(0)[1];
  const int64_t depth = k.input(1).dim_size(op.transpose_b ? 1 : 0);
  if (rows == 0 || columns == 0 || depth == 0) return [&op](KernelContext& k) { FinishZeros(k, op.epilogue); };
  simd::Product product = {
      .rows = rows,
      .columns = columns,
      .depth = depth,
      .a = {.rows = {op.transpose_a ? 1 : depth}, .step = op.transpose_a ? rows : 1},
      .b = {.row_stride = op.transpose_b ? 1 : columns, .column_stride = op.transpose_b ? depth : 1},
      .c_rows = {columns}};
  // A single column is best left as it is, for dot products.
  std::shared_ptr<const float> packed;
  if (k.is_constant(1) && columns > 1) {
    packed = PackMatrixOnce(k, k.input(1), op.transpose_b);
    product.b = simd::RightMatrix::Packed(packed.get());
  }
  const std::optional<Tensor> plain =
      k.is_constant(1) && packed == nullptr ? std::optional(PlainValue(k.input(1))) : std::nullopt;
  return [product, epilogue = TileEpilogue(k, op.epilogue, columns), packed, plain](KernelContext& k) mutable {
    product.a.data = k.input(0).base<float>();
    if (packed == nullptr) product.b.data = (plain ? *plain : k.input(1)).base<float>();
    product.c = k.output(0).base<float>();
    product.epilogue = epilogue.For(k);
    simd::Multiply(product, k.pool());
  };
}

}  // namespace

constinit const OpRecord kProductRecord = {.name = "_Product", .shape = ProductShape, .prepare = PrepareProduct};

}  // namespace runnel
