#pragma once

#include <string_view>
#include <vector>

#include "base/attrs.h"
#include "runnel/tensor.h"

namespace runnel {

struct KernelEnvironment;
struct OpInstance;

// Runs an op once, on the calling thread and outside any session. `attrs` must have all that the op reads, since
// defaults are not filled in. UNIMPLEMENTED if there is no kernel.
std::vector<Tensor> EvaluateOp(std::string_view op, const Attrs& attrs, Span<const Tensor> inputs,
                               Span<const DataType> output_types);

// The same with a session's threads and state.
std::vector<Tensor> EvaluateOp(const OpInstance& op, Span<const Tensor> inputs, KernelEnvironment& environment);

}  // namespace runnel
