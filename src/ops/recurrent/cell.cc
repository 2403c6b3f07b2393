#include "ops/recurrent/cell.h"

namespace runnel::recurrent {
namespace {

simd::Product ProductInto(const Block& out, int64_t depth, bool accumulate) {
  return {.rows = out.rows,
          .columns = out.columns,
          .depth = depth,
          .c = out.data,
          .c_rows = {out.columns},
          .accumulate = accumulate};
}

}  // namespace

Block Block::Of(const Tensor& tensor) {
  return {tensor.base<float>(), tensor.shape().Sub(0, -1).num_elements(), tensor.dim_size(-1)};
}

Weights::Weights(KernelContext& k, int input, int64_t first, int64_t count) : input_(input), first_(first) {
  if (!k.is_constant(input) || count == 0) return;
  const Tensor& matrix = k.value(input);
  packed_ = k.Derived<Tensor>({matrix}, Format("cell weights {} {}", first, count), [&] {
    const Block rows = Block::Of(matrix).Rows(first, count);
    auto packed = std::make_shared<Tensor>(DT_FLOAT, TensorShape({simd::PackedSize(count, rows.columns)}));
    simd::Pack({rows.data, rows.columns}, count, rows.columns, packed->base<float>(), k.pool());
    return packed;
  });
}

void Weights::Apply(KernelContext& k, const Block& x, const float* bias, const Block& out) const {
  simd::Product product = ProductInto(out, x.columns, bias == nullptr);
  product.a = {x.data, {x.columns}};
  product.b = packed_ != nullptr ? simd::RightMatrix::Packed(packed_->base<float>())
                                 : simd::RightMatrix{Block::Of(k.input(input_)).row(first_), out.columns};
  const simd::ColumnStep add_bias[] = {{simd::ColumnStep::Kind::kAdd, bias}};
  if (bias != nullptr) product.epilogue.steps = {add_bias};
  simd::Multiply(product, k.pool());
}

void MultiplyByTranspose(ThreadPool& pool, const Block& a, const Block& b, bool accumulate, const Block& out) {
  simd::Product product = ProductInto(out, a.columns, accumulate);
  product.a = {a.data, {a.columns}};
  product.b = {b.data, 1, b.columns};
  simd::Multiply(product, pool);
}

void AddTransposeProduct(ThreadPool& pool, const Block& a, const Block& b, const Block& out) {
  simd::Product product = ProductInto(out, a.rows, true);
  product.a = {a.data, {1}, a.columns};
  product.b = {b.data, b.columns};
  simd::Multiply(product, pool);
}

Shape Expect(ShapeContext& c, int i, const char* name, const Shape& expected) {
  Require(c.input(i).IsCompatibleWith(expected), "{} must have shape {}, but has {}", name, expected, c.input(i));
  return MergeShapes(c.input(i), expected);
}

void RequireOnlyGradientsOf(const GradientContext& g, Span<const int> outputs) {
  for (int i = 0; i < g.num_outputs(); ++i) {
    if (!g.has_grad(i) || std::ranges::count(outputs, i) > 0) continue;
    Fail(StatusCode::kUnimplemented, "only the states have a gradient, and not output {}", i);
  }
}

void SetLayerGradients(GradientContext& g, int weights, int bias, std::vector<Expr> sources, Expr sums_grad) {
  g.set(weights,
        g.Op("MatMul", {g.Op("ConcatV2", {std::move(sources), g.Int(1)}), sums_grad}, {{"transpose_a", true}}));
  g.set(bias, g.Op("BiasAddGrad", {sums_grad}));
}

}  // namespace runnel::recurrent
