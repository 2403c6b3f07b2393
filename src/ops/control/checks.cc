// Ops that stop a run or look at the clock.

#include <chrono>

#include "ops/op.h"

namespace runnel {
namespace {

void Assert(KernelContext& k) {
  const Tensor& condition = k.input(0);
  Require(condition.dims() == 0, "the condition must be a scalar, but has the shape {}", condition.shape());
  if (condition.item<bool>()) return;
  std::string data;
  for (int i = 1; i < k.num_inputs(); ++i)
    data += Format(" [{}]", k.input(i).SummarizeValue(k.attrs().Int("summarize")));
  Reject("assertion failed:{}", data);
}

// TensorFlow ends the process here, which a library has no right to do.
void Abort(KernelContext& k) {
  Fail(StatusCode::kAborted, "the graph asked to abort: {}", k.attrs().String("error_msg"));
}

void Timestamp(KernelContext& k) {
  *k.output(0).base<double>() =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

const OpRecord kOps[] = {
    {.name = "Assert", .shape = NoShapes, .run = Assert, .flags = kStateful},
    {.name = "Abort", .shape = NoShapes, .run = Abort, .flags = kStateful},
    {.name = "Timestamp", .shape = ScalarShapes, .run = Timestamp, .gradient = ZeroGradient, .flags = kStateful},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
