// Integers that follow from shapes.

#include "ops/core/core_ops.h"

namespace runnel {
namespace {

void SizesShape(ShapeContext& c) { c.set_output(0, CoreOf<SizesOp>(c.attrs()).shape); }

// The sums are done only when a shape has changed.
Kernel PrepareSizes(KernelContext& k) {
  const auto& op = CoreOf<SizesOp>(k.attrs());
  const auto dimension = [&](int symbol) { return k.input(op.places[symbol].input).dim_size(op.places[symbol].axis); };
  Dims ints;
  for (const Size& element : op.elements) ints.push_back(element.Evaluate(dimension));
  return [sizes = IntVector(ints, k.output_type(0))](KernelContext& k) {
    CopyElements(k.output(0), 0, sizes, 0, sizes.NumElements());
  };
}

}  // namespace

constinit const OpRecord kSizesRecord = {
    .name = "_Sizes", .shape = SizesShape, .prepare = PrepareSizes, .flags = kShapeOnly};

}  // namespace runnel
