#include "compiler/infer/fold.h"

#include <algorithm>

#include "ops/evaluate.h"

namespace runnel::ir {
namespace {

// Folding may grow its inputs to this much. Larger results are cheaper to compute on each run than to keep.
constexpr int64_t kFoldBytes = 1 << 20;

}  // namespace

void Fold(Op& op, bool may_never_run, KernelEnvironment& environment) {
  double in_bytes = 0;
  double out_bytes = 0;
  std::vector<Tensor> inputs;
  for (const Value* input : op.inputs) {
    in_bytes += static_cast<double>(ByteSize(*input->constant));
    inputs.push_back(*input->constant);
  }
  for (const Value* output : op.outputs) {
    // Nothing bounds a result whose size depends on the data, such as a decoded image.
    if (!output->shape.IsFullyDefined() && !DataTypeIsInteger(output->type)) return;
    out_bytes += static_cast<double>(output->shape.num_elements()) * static_cast<double>(ElementSize(output->type));
  }
  if (out_bytes > kFoldBytes + 4 * in_bytes) return;
  // Step by step, a chain of ops that may never run could otherwise grow to any size.
  const auto outgrows = [&](const Value* output) {
    return std::ranges::none_of(inputs,
                                [&](const Tensor& in) { return in.NumElements() >= output->shape.num_elements(); });
  };
  if (may_never_run && out_bytes > kFoldBytes && std::ranges::any_of(op.outputs, outgrows)) return;

  const auto fold = [&] { return std::make_shared<const std::vector<Tensor>>(EvaluateOp(op, inputs, environment)); };
  // Large results are known to other caches by their buffers, so every plan must get the same ones. Those of large
  // inputs are slow to make again. The program keeps every holder, so a chain of folds is found link by link.
  std::shared_ptr<const void> holder;
  if (out_bytes > 256 || in_bytes > kFoldBytes / 16) {
    std::string key = Format("fold {} ", op.type());
    AppendKey(op, key);
    for (const Tensor& input : inputs) AppendTensorKey(input, key);
    holder = environment.host.derived.FindOrMake(key, fold);
  }
  const std::vector<Tensor> results =
      holder != nullptr ? *static_cast<const std::vector<Tensor>*>(holder.get()) : EvaluateOp(op, inputs, environment);
  for (size_t i = 0; i < results.size(); ++i) {
    op.outputs[i]->set_constant(results[i]);
    op.outputs[i]->holder = holder;
  }
}

}  // namespace runnel::ir
