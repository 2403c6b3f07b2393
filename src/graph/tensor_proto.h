#pragma once

#include <cstdint>

#include "runnel/tensor.h"

namespace runnel {

// A TensorProto may list a few values and leave the last to repeat. This is the most memory that such a one may fill:
// twice what a whole GraphDef can hold.
inline constexpr int64_t kMaxRepeatedTensorBytes = int64_t{4} << 30;

// Like Tensor::FromProto, but throws a StatusError that says what is wrong.
Tensor TensorFromProto(const TensorProto& proto);

}  // namespace runnel
