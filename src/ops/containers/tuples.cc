#include "ops/containers/tuples.h"

#include <utility>

#include "ops/state/handles.h"

namespace runnel {

Tuple InputTuple(KernelContext& k, int first) {
  Tuple tuple;
  for (int i = first; i < k.num_inputs(); ++i) tuple.push_back(k.input(i));
  return tuple;
}

void SetOutputTuple(KernelContext& k, int first, Tuple tuple) {
  Require(tuple.size() == k.num_outputs() - first, "expected {} components, but found {}", k.num_outputs() - first,
          tuple.size());
  for (int i = first; i < k.num_outputs(); ++i) SetCheckedOutput(k, i, std::move(tuple[i - first]));
}

void OutputShapesFromAttr(ShapeContext& c) {
  const std::vector<Shape>& shapes = c.attrs().Shapes("output_shapes");
  Require(shapes.size() == c.num_outputs(), "there are {} output_shapes for {} output_types", shapes.size(),
          c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, shapes[i]);
}

}  // namespace runnel
