#include "ops/evaluate.h"

#include "ops/kernel_call.h"

namespace runnel {

std::vector<Tensor> EvaluateOp(std::string_view op, const Attrs& attrs, Span<const Tensor> inputs,
                               Span<const DataType> output_types) {
  OpInstance instance{FindOpRecord(op), std::string(op), attrs, {}, {output_types.begin(), output_types.end()}};
  if (instance.record == nullptr) Fail(StatusCode::kUnimplemented, "there is no kernel for {}", op);
  for (const Tensor& input : inputs) instance.input_types.push_back(input.dtype());
  KernelHost host(1);
  KernelEnvironment environment(host);
  const ScopedFlushDenormals flush;
  return EvaluateOp(instance, inputs, environment);
}

std::vector<Tensor> EvaluateOp(const OpInstance& op, Span<const Tensor> inputs, KernelEnvironment& environment) {
  std::vector<Tensor> outputs(op.output_types.size());
  KernelCall call(op, environment);
  // Without kLastUse the call only reads them.
  for (int i = 0; i < call.num_inputs(); ++i)
    call.BindInput(i, const_cast<Tensor*>(&inputs[i]), KernelCall::kFixedShape);
  for (int i = 0; i < call.num_outputs(); ++i) call.BindOutput(i, &outputs[i]);
  call.Run();
  return outputs;
}

}  // namespace runnel
