// Adding a bias to each channel.

#include "ops/math/elementwise.h"
#include "ops/math/reducer.h"

namespace runnel {
namespace {

// Negative, so that it does not depend on the rank, unless channels come first.
int ChannelAxis(const NodeContext& c) { return c.attrs().StringOr("data_format", "NHWC") == "NCHW" ? 1 : -1; }

void BiasAddShape(ShapeContext& c) {
  Shape shape = c.input_at_least(0, 2);
  const Shape bias = c.input(1, 1);
  if (shape.unknown_rank()) return;
  const int axis = NormalizeAxis(ChannelAxis(c), shape.rank());
  Require(shape[axis] < 0 || bias[0] < 0 || shape[axis] == bias[0],
          "there must be one bias for each channel of the shape {}, but there are {}", shape, bias[0]);
  shape.set_dim(axis, MergeDims(shape[axis], bias[0]));
  c.set_output(0, shape);
}

Kernel PrepareBiasAdd(KernelContext& k) {
  const TensorShape& shape = k.input(0).shape();
  TensorShape bias = k.input(1).shape();
  while (ChannelAxis(k) == 1 && bias.rank() < shape.rank() - 1) bias.AddDim(1);
  return ElementMap(Arithmetic(simd::Binary::kAdd, k.input(0).dtype()), shape, bias, shape).ToKernel(1);
}

void BiasAddGradient(GradientContext& g) {
  g.set(0, g.grad());
  if (g.needs(1)) g.set(1, g.Op("BiasAddGrad", {g.grad()}, g.attrs().Only({"data_format"})));
}

void BiasAddGradShape(ShapeContext& c) { c.set_output(0, {c.input_at_least(0, 2)[ChannelAxis(c)]}); }

Kernel PrepareBiasAddGrad(KernelContext& k) {
  const Tensor& x = k.input(0);
  Dims axes;
  for (int axis = 0; axis < x.dims(); ++axis) axes.push_back(axis);
  axes.erase(NormalizeAxis(ChannelAxis(k), x.dims()));
  return [reducer = Reducer(Fold::kSum, x.dtype(), x.shape(), axes)](KernelContext& k) {
    reducer.Run(k.input(0).data(), k.output(0).data(), k.Scratch(reducer.scratch_bytes()), k.pool());
  };
}

void BiasAddGradGradient(GradientContext& g) {
  g.set(0, g.Op("BiasAdd", {g.ZerosLike(g.input(0)), g.grad()}, g.attrs().Only({"data_format"})));
}

constexpr OpRecord kOps[] = {
    ElementwiseOp("BiasAdd", BiasAddShape, PrepareBiasAdd, BiasAddGradient),
    ElementwiseOp("BiasAddV1", BiasAddShape, PrepareBiasAdd, BiasAddGradient),
    {.name = "BiasAddGrad",
     .shape = BiasAddGradShape,
     .prepare = PrepareBiasAddGrad,
     .gradient = BiasAddGradGradient,
     .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
