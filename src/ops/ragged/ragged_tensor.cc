#include "ops/ragged/ragged_tensor.h"

#include <numeric>

namespace runnel {

RaggedTensor RaggedTensor::FromInputs(const KernelContext& k, int ragged_rank) {
  RaggedTensor ragged{std::vector<Positions>(ragged_rank), k.input(ragged_rank)};
  for (int level = ragged_rank - 1; level >= 0; --level) {
    const RowSplits splits(k.input(level));
    splits.CheckWithin(level + 1 < ragged_rank ? std::ssize(ragged.splits[level + 1]) - 1 : ragged.values.dim_size(0));
    ragged.splits[level].assign(splits.all().begin(), splits.all().end());
  }
  return ragged;
}

RaggedTensor RaggedTensor::Gather(Span<const int64_t> rows) const {
  RaggedTensor result;
  Positions picked(rows.begin(), rows.end());
  for (const Positions& level : splits) {
    Positions& ends = result.splits.emplace_back(picked.size() + 1, 0);
    for (size_t i = 0; i < picked.size(); ++i)
      ends[i + 1] = CheckedAdd(ends[i], level[picked[i] + 1] - level[picked[i]]);
    Positions children(ends.back());
    for (size_t i = 0; i < picked.size(); ++i) {
      std::iota(children.begin() + ends[i], children.begin() + ends[i + 1], level[picked[i]]);
    }
    picked = std::move(children);
  }
  result.values = PickRows(values, picked);
  return result;
}

void RaggedTensor::Emit(KernelContext& k) const {
  for (int level = 0; level < ragged_rank(); ++level)
    k.set_output(level, IntVector(splits[level], k.output_type(level)));
  k.set_output(ragged_rank(), values);
}

const Shape& RaggedValuesShape(const ShapeContext& c, int ragged_rank) {
  for (int level = 0; level < ragged_rank; ++level) c.input(level, 1);
  return c.input_at_least(ragged_rank, ragged_rank > 0 ? 1 : 0);
}

std::vector<Expr> InputRange(GradientContext& g, int begin, int end) {
  std::vector<Expr> inputs;
  for (int i = begin; i < end; ++i) inputs.push_back(g.input(i));
  return inputs;
}

}  // namespace runnel
