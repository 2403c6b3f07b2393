// Ops that tell XLA's compiler something, and on one device compute nothing.

#include <algorithm>

#include "ops/xla/arrays.h"

namespace runnel::xla {
namespace {

void PassGradients(GradientContext& g) { g.set(0, g.grad()); }

void BarrierShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, c.input(i));
}

void Barrier(KernelContext& k) {
  for (int i = 0; i < k.num_outputs(); ++i) k.set_output(i, k.input(i));
}

// Gives the operand of lower rank the other's, with its own axes at `broadcast_dims`.
void BroadcastHelperShape(ShapeContext& c) {
  const std::optional<Dims> axes = c.int_values(2);
  if (!axes || c.input(0).unknown_rank() || c.input(1).unknown_rank()) return;
  BarrierShape(c);
  const int lower = c.input(0).rank() < c.input(1).rank() ? 0 : 1;
  const Shape& own = c.input(lower);
  const int rank = c.input(1 - lower).rank();
  if (axes->empty() && (own.rank() == 0 || own.rank() == rank)) return;
  OtherAxes(rank, {*axes});
  Require(std::ssize(*axes) == own.rank() && std::ranges::is_sorted(*axes),
          "broadcast_dims is {}, but must rise and have an entry for each axis of {}", *axes, own);
  Dims dims(rank, 1);
  for (int i = 0; i < own.rank(); ++i) dims[(*axes)[i]] = own[i];
  c.set_output(lower, dims);
}

void BroadcastHelper(KernelContext& k) {
  for (const int i : {0, 1}) k.set_output(i, k.input(i).Reshaped(TensorShape::From(k.output_shape(i))));
}

void ReplicaId(KernelContext& k) { SetZero(k.output(0)); }

const OpRecord kOps[] = {
    {.name = "XlaSharding", .shape = UnchangedShape, .gradient = PassGradients, .flags = kView},
    {.name = "XlaSetBound", .shape = UnchangedShape, .flags = kView},
    {.name = "XlaOptimizationBarrier", .shape = BarrierShape, .run = Barrier},
    {.name = "XlaBroadcastHelper", .shape = BroadcastHelperShape, .run = BroadcastHelper},
    {.name = "XlaReplicaId", .shape = ScalarShapes, .run = ReplicaId},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::xla
