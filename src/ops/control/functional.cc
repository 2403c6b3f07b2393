// Ops that call functions. In a graph the compiler inlines calls, If, Case and While; these kernels run the rest, and
// serve eager execution.

#include <algorithm>

#include "ops/op.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

std::vector<Tensor> InputsFrom(const KernelContext& k, int first) {
  std::vector<Tensor> inputs;
  for (int i = first; i < k.num_inputs(); ++i) inputs.push_back(k.input(i));
  return inputs;
}

void SetOutputs(KernelContext& k, std::vector<Tensor> results) {
  Require(std::ssize(results) == k.num_outputs(), "the function has {} results, but the node has {} outputs",
          results.size(), k.num_outputs());
  for (int i = 0; i < k.num_outputs(); ++i) k.set_output(i, std::move(results[i]));
}

void DeclaredShapes(ShapeContext& c) {
  const std::vector<Shape>& shapes = c.attrs().Shapes("output_shapes");
  if (shapes.empty()) return;
  Require(std::ssize(shapes) == c.num_outputs(), "output_shapes has {} shapes for {} outputs", shapes.size(),
          c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, shapes[i]);
}

void WhileShape(ShapeContext& c) {
  DeclaredShapes(c);
  for (int i = 0; i < c.num_outputs(); ++i) {
    if (const Span<const HandleShape> held = c.handle(i); !held.empty()) c.set_handle(i, {held.begin(), held.end()});
  }
}

void Call(KernelContext& k) { SetOutputs(k, k.Call(k.attrs().Function("f"), InputsFrom(k, 0))); }

void RemoteCall(KernelContext& k) { SetOutputs(k, k.Call(k.attrs().Function("f"), InputsFrom(k, 1))); }

void If(KernelContext& k) {
  SetOutputs(k, k.Call(k.attrs().Function(IsTruthy(k.input(0)) ? "then_branch" : "else_branch"), InputsFrom(k, 1)));
}

void Case(KernelContext& k) {
  Require(k.input(0).dims() == 0, "the branch index must be a scalar, but has the shape {}", k.input(0).shape());
  const std::vector<FunctionAttr>& branches = k.attrs().Functions("branches");
  const int64_t index = ScalarInt(k.input(0));
  SetOutputs(k,
             k.Call(index >= 0 && index < std::ssize(branches) ? branches[index] : branches.back(), InputsFrom(k, 1)));
}

void While(KernelContext& k) {
  std::vector<Tensor> values = InputsFrom(k, 0);
  for (;;) {
    k.control().Check();
    const std::vector<Tensor> test = k.Call(k.attrs().Function("cond"), values);
    Require(test.size() == 1, "the condition must have one result, but has {}", test.size());
    if (!IsTruthy(test[0])) break;
    values = k.Call(k.attrs().Function("body"), values);
  }
  SetOutputs(k, std::move(values));
}

void For(KernelContext& k) {
  for (int i = 0; i < 3; ++i)
    Require(k.input(i).dims() == 0, "start, limit and delta must be scalars, but one has the shape {}",
            k.input(i).shape());
  const int64_t start = ScalarInt(k.input(0));
  const int64_t limit = ScalarInt(k.input(1));
  const int64_t delta = ScalarInt(k.input(2));
  Require(start == limit || (start < limit ? delta > 0 : delta < 0), "steps of {} never lead from {} to {}", delta,
          start, limit);
  std::vector<Tensor> values = InputsFrom(k, 3);
  for (int64_t i = start; start < limit ? i < limit : i > limit; i += delta) {
    k.control().Check();
    values.insert(values.begin(), IntScalar(i, DT_INT32));
    values = k.Call(k.attrs().Function("body"), values);
  }
  SetOutputs(k, std::move(values));
}

void ToBool(KernelContext& k) { *k.output(0).base<bool>() = IsTruthy(k.input(0)); }

// Stands in for what only another branch computes, so its value is never read.
void FakeParam(KernelContext& k) {
  Shape shape = k.attrs().Shape("shape");
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kUnknownDim) shape.set_dim(axis, 0);
  }
  k.set_output(0, Zeros(k.output_type(0), shape.unknown_rank() ? TensorShape() : TensorShape::From(shape)));
}

void FakeParamShape(ShapeContext& c) { c.set_output(0, c.attrs().Shape("shape")); }

void DeviceIndex(KernelContext& k) {
  const std::vector<std::string>& names = k.attrs().Strings("device_names");
  *k.output(0).base<int32_t>() = static_cast<int32_t>(std::find(names.begin(), names.end(), "CPU") - names.begin());
}

const OpRecord kOps[] = {
    {.name = "_Call", .run = Call, .flags = kStateful},
    {.name = "PartitionedCall", .shape = NoShapes, .run = Call},
    {.name = "StatefulPartitionedCall", .shape = NoShapes, .run = Call},
    {.name = "BatchFunction", .shape = NoShapes, .run = Call},
    {.name = "RemoteCall", .shape = NoShapes, .run = RemoteCall},
    {.name = "If", .shape = DeclaredShapes, .run = If},
    {.name = "StatelessIf", .shape = DeclaredShapes, .run = If},
    {.name = "Case", .shape = DeclaredShapes, .run = Case},
    {.name = "StatelessCase", .shape = DeclaredShapes, .run = Case},
    {.name = "While", .shape = WhileShape, .run = While},
    {.name = "StatelessWhile", .shape = WhileShape, .run = While},
    {.name = "XlaIf", .shape = NoShapes, .run = If},
    {.name = "XlaWhile", .shape = NoShapes, .run = While},
    {.name = "For", .shape = NoShapes, .run = For},
    {.name = "ToBool", .shape = ScalarShapes, .run = ToBool, .gradient = ZeroGradient},
    {.name = "FakeParam", .shape = FakeParamShape, .run = FakeParam},
    {.name = "DeviceIndex", .shape = ScalarShapes, .run = DeviceIndex},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
