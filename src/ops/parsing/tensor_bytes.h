#pragma once

// Tensors as serialized TensorProtos, for files that need no other part of protobuf.

#include <string>
#include <string_view>

#include "runnel/tensor.h"

namespace runnel {

// With `pack_strings`, strings go into tensor_content as other elements do.
std::string TensorToBytes(const Tensor& tensor, bool pack_strings);
// INVALID_ARGUMENT for anything but a valid TensorProto.
Tensor TensorFromBytes(std::string_view bytes);

}  // namespace runnel
