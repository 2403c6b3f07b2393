#pragma once

// What the fused recurrent cells share. Their weights have the rows for the input above those for the state.

#include <cstdint>
#include <memory>

#include "ops/op.h"
#include "simd/elementwise.h"
#include "simd/gemm.h"

namespace runnel::recurrent {

// A dense row-major matrix.
struct Block {
  float* data;
  int64_t rows, columns;

  // The leading dimensions of the tensor are its rows.
  static Block Of(const Tensor& tensor);
  float* row(int64_t i) const { return data + i * columns; }
  Block Rows(int64_t first, int64_t count) const { return {row(first), count, columns}; }
};

// Rows [first, first + count) of a matrix of weights, packed once where they are constant.
class Weights {
 public:
  Weights(KernelContext& k, int input, int64_t first, int64_t count);

  // out = bias + x * weights, or with a null bias out += x * weights.
  void Apply(KernelContext& k, const Block& x, const float* bias, const Block& out) const;

 private:
  int input_;
  int64_t first_;
  std::shared_ptr<const Tensor> packed_;
};

// out = a * b^T, or with `accumulate` out += a * b^T.
void MultiplyByTranspose(ThreadPool& pool, const Block& a, const Block& b, bool accumulate, const Block& out);
// out += a^T * b.
void AddTransposeProduct(ThreadPool& pool, const Block& a, const Block& b, const Block& out);

// Loops over arrays of one length. The output may be an input.
class Vectors {
 public:
  explicit Vectors(int64_t length) : length_(length) {}
  void Sigmoid(const float* x, float* out) const { sigmoid_(x, x, out, length_); }
  void Tanh(const float* x, float* out) const { tanh_(x, x, out, length_); }
  void Add(const float* a, const float* b, float* out) const { add_(a, b, out, length_); }
  void Sub(const float* a, const float* b, float* out) const { sub_(a, b, out, length_); }
  void Mul(const float* a, const float* b, float* out) const { mul_(a, b, out, length_); }

 private:
  int64_t length_;
  simd::ElementLoop sigmoid_ = simd::LoopOf(simd::Unary::kSigmoid), tanh_ = simd::LoopOf(simd::Unary::kTanh);
  simd::ElementLoop add_ = simd::LoopOf(simd::Binary::kAdd), sub_ = simd::LoopOf(simd::Binary::kSub);
  simd::ElementLoop mul_ = simd::LoopOf(simd::Binary::kMul);
};

// Input i, which must fit `expected`, with what both say.
Shape Expect(ShapeContext& c, int i, const char* name, const Shape& expected);

// For gradients. The gates are outputs only so that the gradient ops can take them, and have no gradient themselves.
void RequireOnlyGradientsOf(const GradientContext& g, Span<const int> outputs);
// Sets the gradients of the inputs `weights` and `bias`, which turned `sources`, side by side, into sums.
void SetLayerGradients(GradientContext& g, int weights, int bias, std::vector<Expr> sources, Expr sums_grad);

}  // namespace runnel::recurrent
