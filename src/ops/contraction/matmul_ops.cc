// The ops that multiply matrices.

#include <string_view>
#include <utility>

#include "ops/array/axes.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/weights.h"
#include "ops/op.h"
#include "simd/gemm.h"

namespace runnel {
namespace {

MatrixForm FormOf(const Attrs& attrs, int operand) {
  if (attrs.BoolOr(operand == 0 ? "transpose_a" : "transpose_b", false)) return MatrixForm::kTransposed;
  return attrs.BoolOr(operand == 0 ? "adj_x" : "adj_y", false) ? MatrixForm::kAdjoint : MatrixForm::kPlain;
}

void SetProductShape(ShapeContext& c, const Shape& a, const Shape& b) {
  c.set_output(0, MatMulShape(a, b, FormOf(c.attrs(), 0), FormOf(c.attrs(), 1)));
}

void MatrixShape(ShapeContext& c) { SetProductShape(c, c.input(0, 2), c.input(1, 2)); }
void BroadcastBatchShape(ShapeContext& c) { SetProductShape(c, c.input(0), c.input(1)); }

void EqualBatchShape(ShapeContext& c) {
  const Shape& a = c.input_at_least(0, 2);
  const Shape& b = c.input_at_least(1, 2);
  const Shape batch = MergeShapes(a.Sub(0, -2), b.Sub(0, -2));
  SetProductShape(c, batch.Concatenate({a[-2], a[-1]}), batch.Concatenate({b[-2], b[-1]}));
}

Kernel PrepareProduct(KernelContext& k) {
  if (k.input(0).NumElements() == 0 || k.input(1).NumElements() == 0) {
    return [](KernelContext& k) { SetZero(k.output(0)); };
  }
  const DataType type = k.output_type(0);
  StridedProduct product = StridedProduct::OfMatrices(type, k.input(0).shape(), k.input(1).shape(),
                                                      FormOf(k.attrs(), 0), FormOf(k.attrs(), 1));
  if (k.input_type(0) != type || k.input_type(1) != type) {
    return [product = std::move(product), type](KernelContext& k) {
      product.Run(CastTo(k.input(0), type).data(), CastTo(k.input(1), type).data(), k.output(0).data(), k.pool());
    };
  }
  for (int i = 0; i < 2; ++i) {
    if (k.is_constant(i)) product.SetConstant(k, i, k.input(i), "", k.input(i).data());
  }
  return [product = std::move(product)](KernelContext& k) {
    product.Run(k.input(0).data(), k.input(1).data(), k.output(0).data(), k.pool());
  };
}

// Each operand's gradient is a product of the other and the incoming gradient, of the same kind as the node.
void ProductGradient(GradientContext& g) {
  const bool batched = g.attrs().Has("adj_x");
  const bool turn_a = FormOf(g.attrs(), 0) != MatrixForm::kPlain;
  const bool turn_b = FormOf(g.attrs(), 1) != MatrixForm::kPlain;
  const Expr grad = g.grad();
  const auto multiply = [&](Expr x, bool turn_x, Expr y, bool turn_y) {
    return batched ? g.Op("BatchMatMulV2", {x, y}, {{"adj_x", turn_x}, {"adj_y", turn_y}})
                   : g.Op("MatMul", {x, y}, {{"transpose_a", turn_x}, {"transpose_b", turn_y}});
  };
  for (int i = 0; i < 2; ++i) {
    if (!g.needs(i)) continue;
    Expr other = g.Cast(g.input(1 - i), g.type(grad));
    if (!batched) other = g.Conj(other);
    Expr result = i == 0 ? (turn_a ? multiply(other, turn_b, grad, true) : multiply(grad, false, other, !turn_b))
                         : (turn_b ? multiply(grad, true, other, turn_a) : multiply(other, !turn_a, grad, false));
    if (batched) result = g.Unbroadcast(result, g.input(i));
    g.set(i, g.Cast(result, g.input_type(i)));
  }
}

void FusedShape(ShapeContext& c) {
  const Shape& a = c.input_at_least(0, 1);
  if (a.rank() == 2 || FormOf(c.attrs(), 0) != MatrixForm::kPlain) return MatrixShape(c);
  const Shape row = MatMulShape({1, a[-1]}, c.input(1, 2), MatrixForm::kPlain, FormOf(c.attrs(), 1));
  c.set_output(0, a.Sub(0, -1).Concatenate(row[1]));
}

Kernel PrepareFused(KernelContext& k) {
  const Shape& shape = k.output_shape(0);
  if (shape.num_elements() == 0) return [](KernelContext& /*k*/) {};
  const bool turn_a = FormOf(k.attrs(), 0) != MatrixForm::kPlain;
  const bool turn_b = FormOf(k.attrs(), 1) != MatrixForm::kPlain;
  const int64_t rows = DimProduct(shape, 0, shape.rank() - 1);
  const int64_t columns = shape[-1];
  const int64_t depth = k.input(1).dim_size(turn_b ? 1 : 0);
  const ChannelEpilogue epilogue(EpilogueOf(k.attrs()), columns);
  simd::Product product = {.rows = rows,
                           .columns = columns,
                           .depth = depth,
                           .a = {.rows = {turn_a ? 1 : depth}, .step = turn_a ? rows : 1},
                           .b = {.row_stride = turn_b ? 1 : columns, .column_stride = turn_b ? depth : 1},
                           .c_rows = {columns}};
  // A single column is best left as it is, for dot products.
  std::shared_ptr<const float> packed;
  if (k.is_constant(1) && columns > 1) packed = PackMatrixOnce(k, k.input(1), turn_b);
  return [product, epilogue, packed, plain = product.b](KernelContext& k) mutable {
    product.a.data = k.input(0).base<float>();
    plain.data = k.input(1).base<float>();
    product.b = packed != nullptr ? simd::RightMatrix::Packed(packed.get()) : plain;
    product.c = k.output(0).base<float>();
    product.epilogue = epilogue.For(k);
    simd::Multiply(product, k.pool());
  };
}

constexpr OpRecord ProductOp(std::string_view name, void (*shape)(ShapeContext&)) {
  return {.name = name, .shape = shape, .prepare = PrepareProduct, .gradient = ProductGradient, .flags = kHalfViaFloat};
}

const OpRecord kOps[] = {
    ProductOp("MatMul", MatrixShape),
    ProductOp("SparseMatMul", MatrixShape),
    ProductOp("BatchMatMul", EqualBatchShape),
    ProductOp("BatchMatMulV2", BroadcastBatchShape),
    ProductOp("BatchMatMulV3", BroadcastBatchShape),
    {.name = kFusedMatMul, .shape = FusedShape, .prepare = PrepareFused},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
