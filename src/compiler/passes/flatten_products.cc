// Makes a MatMul of each Einsum or batched product that applies one matrix to all the rows of a tensor.

#include <algorithm>
#include <set>

#include "compiler/pass.h"
#include "compiler/passes/views.h"
#include "ops/contraction/einsum_equation.h"

namespace runnel::ir {
namespace {

// `depth` elements of each row are summed over.
void Flatten(Rewriter& rewriter, Op* op, Value* weights, int64_t depth, bool transposed) {
  const auto as_matrix = [&](Value* x, int64_t rows) {
    return rewriter.Reshaped(op, x, {rows, x->shape.num_elements() / rows});
  };
  Value* rows = as_matrix(op->inputs[0], op->inputs[0]->shape.num_elements() / depth);
  Value* matrix = as_matrix(weights, transposed ? weights->shape.num_elements() / depth : depth);
  Value* product = rewriter.Add(op, "MatMul", {rows, matrix}, {{"T", DT_FLOAT}, {"transpose_b", transposed}});
  rewriter.Forward(op, rewriter.Reshaped(op, product, op->output()->shape));
}

void FlattenEinsum(Rewriter& rewriter, Op* op) {
  const EinsumLabels labels(EinsumEquation::Parse(op->attrs.String("equation"), 2),
                            {op->inputs[0]->shape, op->inputs[1]->shape});
  const Dims& left = labels.inputs[0];
  const Dims& right = labels.inputs[1];
  const auto repeats = [](const Dims& term) { return std::set(term.begin(), term.end()).size() != term.size(); };
  if (repeats(left) || repeats(right)) return;

  // The summed labels must end the left term, and the others spell the output.
  const auto summed = std::ranges::find_first_of(left, right);
  Dims expected(Span<const int64_t>(left.data(), summed - left.begin()));
  Dims order;
  int64_t depth = 1;
  for (auto label = summed; label != left.end(); ++label) {
    const int64_t axis = std::ranges::find(right, *label) - right.begin();
    if (axis == std::ssize(right) || op->inputs[1]->shape[axis] != op->inputs[0]->shape[label - left.begin()]) return;
    order.push_back(axis);
    depth *= op->inputs[1]->shape[axis];
  }
  for (int64_t axis = 0; axis < std::ssize(right); ++axis) {
    if (std::ranges::count(left, right[axis]) > 0) continue;
    order.push_back(axis);
    expected.push_back(right[axis]);
  }
  Value* weights = op->inputs[1];
  if (expected != labels.output || (!weights->is_constant() && !std::ranges::is_sorted(order))) return;
  if (!std::ranges::is_sorted(order)) weights = rewriter.Add(op, "Transpose", {weights, rewriter.Ints(order)});
  Flatten(rewriter, op, weights, depth, false);
}

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region == nullptr || op->inputs.size() != 2 || op->outputs.size() != 1 || !IsFixedFloats(op->output()) ||
        !std::ranges::all_of(op->inputs, IsFixedFloats))
      continue;
    const Shape& weights = op->inputs[1]->shape;
    if (op->is("Einsum")) {
      FlattenEinsum(rewriter, op);
    } else if (op->type().starts_with("BatchMatMul") && !op->attrs.Bool("adj_x") &&
               weights.num_elements() == weights[-2] * weights[-1] &&
               (weights.rank() == 2 || op->inputs[1]->is_constant())) {
      Flatten(rewriter, op, op->inputs[1], op->inputs[0]->shape[-1], op->attrs.Bool("adj_y"));
    }
  }
}

const Pass kPass("flatten_products", Stage::kSimplify, Run);

}  // namespace
}  // namespace runnel::ir
