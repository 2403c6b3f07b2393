// A call of a StableHLO module. In a graph the compiler inlines it; the kernel serves eager execution.

#include "ops/op.h"

namespace runnel {
namespace {

void DeclaredShapes(ShapeContext& c) {
  const std::vector<Shape>& shapes = c.attrs().Shapes("Sout");
  Require(std::ssize(shapes) == c.num_outputs(), "Sout has {} shapes for {} outputs", shapes.size(), c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, shapes[i]);
}

// The importer knows a function that is named like this op as the module in its attributes.
void CallModule(KernelContext& k) {
  std::vector<Tensor> inputs;
  for (int i = 0; i < k.num_inputs(); ++i) inputs.push_back(k.input(i));
  std::vector<Tensor> results = k.Call({"XlaCallModule", std::make_shared<const Attrs>(k.attrs())}, inputs);
  for (int i = 0; i < k.num_outputs(); ++i) k.set_output(i, std::move(results.at(i)));
}

const OpRecord kOps[] = {{.name = "XlaCallModule", .shape = DeclaredShapes, .run = CallModule}};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
