// Where every piece of an unstacked sequence meets the same weights, as in an unrolled recurrent layer, multiplies the
// whole sequence instead and unstacks the result.
//
//   Unpack(x)[0] W, Unpack(x)[1] W, ... -> Unpack(x W)

#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/passes/loops.h"
#include "compiler/passes/passes.h"
#include "ops/stored_weight.h"

namespace runnel::ir {
namespace {

// Beyond this many rows a product is efficient as it is.
constexpr double kMostRows = 16;

// Whether the op cuts a tensor into matrices of whole rows.
bool Unstacks(const Op* op) {
  const Slice* slice = op != nullptr && op->outputs.size() > 1 ? op->as<Slice>() : nullptr;
  if (slice == nullptr) return false;
  const Value* sequence = op->inputs[slice->data];
  const Value* piece = op->output();
  return IsSteadyFloats(sequence) && piece->rank() == 2 && Typical(piece->dim(0)) <= kMostRows &&
         slice->boxes[0].count.back() == sequence->dim(-1) && piece->dim(1) == sequence->dim(-1) &&
         slice->boxes[1].begin.back() == 0;
}

void Lift(Rewriter& rewriter, const Op& unstack, const std::vector<Op*>& products) {
  std::vector<Value*> terms;
  const auto is_piece = [&](const Value* part) { return part->producer == &unstack; };
  for (Op* product : products) {
    SplitProduct(rewriter, product, is_piece, [&](Value* piece, Value* weights) {
      if (terms.empty()) {
        Builder b(rewriter, product);
        std::vector<Value*> inputs = unstack.inputs;
        Value*& sequence = inputs[unstack.as<Slice>()->data];
        Extents dims = sequence->dims();
        Value* rows = b.Reshaped(sequence, {ProductOf({dims.begin(), dims.end() - 1}), dims.back()});
        dims.back() = weights->dim(1);
        sequence = b.Reshaped(b.Product(rows, weights), dims);
        terms = rewriter.AddLike(product, unstack, inputs);
      }
      return terms[piece->index];
    });
  }
}

}  // namespace

void LiftFromUnrolled(Rewriter& rewriter) {
  // By the op that unstacks, the weights, their width, and their first row that meets a piece; in order of appearance.
  std::map<std::tuple<const Op*, std::string, int64_t, int64_t>, size_t> indices;
  std::vector<std::pair<const Op*, std::vector<Op*>>> groups;
  for (Op* op : rewriter.program().Ops()) {
    if (!IsPlainProduct(*op)) continue;
    const std::vector<Value*> parts = LeftParts(*op);
    int64_t row = 0;
    for (const Value* part : parts) {
      const Op* unstack = part->producer;
      const auto is_piece = [&](const Value* other) { return other->producer == unstack; };
      if (Unstacks(unstack) && unstack->region == op->region && unstack->guard == op->guard &&
          std::ranges::count_if(parts, is_piece) == 1) {
        std::string weights;
        AppendWeightKey(*op->inputs[1]->constant, weights);
        const auto [entry, fresh] = indices.try_emplace({unstack, weights, op->output()->shape[1], row}, groups.size());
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

}  // namespace runnel::ir
