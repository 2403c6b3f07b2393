// RaggedGather: rows of a ragged tensor.

#include "ops/ragged/ragged_tensor.h"

namespace runnel {
namespace {

void GatherShape(ShapeContext& c) {
  const int ragged_rank = c.num_inputs() - 2;
  Shape values = RaggedValuesShape(c, ragged_rank);
  c.input(ragged_rank + 1, c.num_outputs() - ragged_rank);
  for (int level = 0; level + 1 < c.num_outputs(); ++level) c.set_output(level, {kUnknownDim});
  values.set_dim(0, kUnknownDim);
  c.set_output(c.num_outputs() - 1, values);
}

void RaggedGather(KernelContext& k) {
  const RaggedTensor params = RaggedTensor::FromInputs(k, k.num_inputs() - 2);
  const Tensor indices = CastTo(k.input(k.num_inputs() - 1), DT_INT64);
  for (const int64_t row : indices.values<int64_t>()) {
    Require(row >= 0 && row < params.rows(), "the index {} is not in [0, {})", row, params.rows());
  }
  RaggedTensor result = params.Gather(indices.values<int64_t>());
  if (indices.dims() == 0) {
    result.splits.erase(result.splits.begin());
  } else {
    const std::vector<Positions> outer = UniformSplits(indices.shape());
    result.splits.insert(result.splits.begin(), outer.begin(), outer.end());
  }
  result.Emit(k);
}

// The same gather of the values' row numbers says where each row of the gradient belongs.
void GatherGradient(GradientContext& g) {
  const int values = g.num_inputs() - 2;
  const Expr rows = g.Op("GatherV2", {g.ShapeOf(g.input(values)), g.Int(0), g.Int(0)});
  const Expr numbers = g.Op("Range", {g.Int(0), rows, g.Int(1)});
  const Expr sources = g.Ops("RaggedGather", {InputRange(g, 0, values), numbers, g.input(values + 1)},
                             g.attrs().Only({"OUTPUT_RAGGED_RANK"}))
                           .back();
  g.set(values, g.Op("UnsortedSegmentSum", {g.grad(g.num_outputs() - 1), sources, rows}));
}

const OpRecord kOps[] = {
    {.name = "RaggedGather", .shape = GatherShape, .run = RaggedGather, .gradient = GatherGradient}};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
