// Where every piece of an unstacked sequence meets the same weights, as in an unrolled recurrent layer, multiplies the
// whole sequence instead and unstacks the result.

#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/pass.h"
#include "compiler/passes/loops.h"
#include "compiler/passes/views.h"

namespace runnel::ir {
namespace {

// Beyond this many rows a product is efficient as it is.
constexpr int64_t kMostRows = 16;

// The input of an op that cuts a tensor into matrices of whole rows; otherwise null.
Value* SequenceOf(const Op* op) {
  if (op == nullptr || op->outputs.size() < 2 || !(op->is("Unpack") || op->is("Split"))) return nullptr;
  Value* sequence = op->inputs.back();
  if (!IsSteadyFloats(sequence) || !IsFixedFloats(op->output()) || op->output()->shape.rank() != 2 ||
      op->output()->shape[0] > kMostRows)
    return nullptr;
  const bool by_rows =
      op->is("Unpack") ? NormalizeAxis(op->attrs.Int("axis"), 3) < 2 : op->output()->shape[1] == sequence->shape[1];
  return by_rows ? sequence : nullptr;
}

void Lift(Rewriter& rewriter, const Op& unstack, const std::vector<Op*>& products) {
  std::vector<Value*> terms;
  const auto is_piece = [&](const Value* part) { return part->producer == &unstack; };
  for (Op* product : products) {
    SplitProduct(rewriter, product, is_piece, [&](Value* piece, Value* weights) {
      if (terms.empty()) {
        std::vector<Value*> inputs = unstack.inputs;
        Shape shape = inputs.back()->shape;
        Value* rows = rewriter.Reshaped(product, inputs.back(), {shape.num_elements() / shape[-1], shape[-1]});
        shape.set_dim(shape.rank() - 1, weights->shape[1]);
        inputs.back() = rewriter.Reshaped(product, rewriter.Add(product, "MatMul", {rows, weights}), shape);
        terms = rewriter.AddOp(product, unstack.type(), inputs, unstack.attrs, unstack.output_types)->outputs;
      }
      return terms[piece->index];
    });
  }
}

void Run(Rewriter& rewriter) {
  // By the op that unstacks, the weights, their width, and their first row that meets a piece; in order of appearance.
  std::map<std::tuple<const Op*, const void*, int64_t, int64_t>, size_t> indices;
  std::vector<std::pair<const Op*, std::vector<Op*>>> groups;
  for (Op* op : rewriter.program().Ops()) {
    if (!IsPlainProduct(*op)) continue;
    const std::vector<Value*> parts = LeftParts(*op);
    int64_t row = 0;
    for (const Value* part : parts) {
      const Op* unstack = part->producer;
      const auto is_piece = [&](const Value* other) { return other->producer == unstack; };
      if (SequenceOf(unstack) != nullptr && unstack->region == op->region && unstack->guard == op->guard &&
          std::ranges::count_if(parts, is_piece) == 1) {
        const auto [entry, fresh] =
            indices.try_emplace({unstack, op->inputs[1]->constant->data(), op->output()->shape[1], row}, groups.size());
        if (fresh) groups.push_back({unstack, {}});
        groups[entry->second].second.push_back(op);
        break;
      }
      row += part->shape[1];
    }
  }
  for (const auto& [unstack, products] : groups) {
    if (2 * products.size() > unstack->outputs.size()) Lift(rewriter, *unstack, products);
  }
}

const Pass kPass("lift_from_unrolled", Stage::kLoops, Run);

}  // namespace
}  // namespace runnel::ir
