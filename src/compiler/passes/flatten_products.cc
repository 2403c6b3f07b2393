// Makes a product of two matrices of each contraction that applies one matrix to all the rows of a tensor.
//
//   Einsum("abc,cde->abde", x, w) -> Reshape(Reshape(x) Reshape(w))

#include <algorithm>
#include <set>

#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

// The axes of `x` before `first`, and the others, as the two of a matrix.
Value* AsMatrix(Builder& b, Value* x, int64_t first) {
  const Extents dims = x->dims();
  return b.Reshaped(x,
                    {ProductOf({dims.begin(), dims.begin() + first}), ProductOf({dims.begin() + first, dims.end()})});
}

Value* FlattenMatrices(Builder& b, const Op& op, const Contract& product) {
  Value* x = op.inputs[0];
  Value* weights = op.inputs[1];
  const bool is_one_matrix =
      weights->rank() == 2 || (weights->is_constant() && weights->count() == weights->dim(-2) * weights->dim(-1));
  if (product.transpose_a || !is_one_matrix || (x->rank() == 2 && weights->rank() == 2)) return nullptr;
  return b.Product(AsMatrix(b, x, x->rank() - 1), AsMatrix(b, weights, weights->rank() - 1), false,
                   product.transpose_b);
}

Value* FlattenEinsum(Builder& b, const Op& op, const EinsumEquation& equation) {
  Value* x = op.inputs[0];
  Value* weights = op.inputs[1];
  const EinsumLabels labels(equation, {x->shape, weights->shape});
  const Dims& left = labels.inputs[0];
  const Dims& right = labels.inputs[1];
  const auto repeats = [](const Dims& term) { return std::set(term.begin(), term.end()).size() != term.size(); };
  if (repeats(left) || repeats(right)) return nullptr;

  // The summed labels must end the left term, and the others spell the output.
  const int kept = static_cast<int>(std::ranges::find_first_of(left, right) - left.begin());
  Dims expected(Span<const int64_t>(left.data(), kept));
  Dims order;
  for (int own = kept; own < x->rank(); ++own) {
    const int axis = static_cast<int>(std::ranges::find(right, left[own]) - right.begin());
    if (axis == weights->rank() || weights->dim(axis) != x->dim(own)) return nullptr;
    order.push_back(axis);
  }
  for (int axis = 0; axis < weights->rank(); ++axis) {
    if (std::ranges::count(left, right[axis]) > 0) continue;
    order.push_back(axis);
    expected.push_back(right[axis]);
  }
  if (expected != labels.output || (!weights->is_constant() && !std::ranges::is_sorted(order))) return nullptr;
  if (!std::ranges::is_sorted(order)) weights = b.Transposed(weights, order);
  return b.Product(AsMatrix(b, x, kept), AsMatrix(b, weights, x->rank() - kept));
}

}  // namespace

void FlattenProducts(Rewriter& rewriter) {
  ForEach<Contract>(rewriter, [&](Op* op, const Contract& contract) {
    if (!std::ranges::all_of(op->inputs, IsFloats)) return;
    Builder b(rewriter, op);
    Value* product =
        contract.of_matrices ? FlattenMatrices(b, *op, contract) : FlattenEinsum(b, *op, contract.equation);
    if (product != nullptr) rewriter.Forward(op, b.Reshaped(product, op->output()->dims()));
  });
}

}  // namespace runnel::ir
