#pragma once

// NumPy's .npy files, versions 1 to 3.

#include <string>
#include <string_view>

#include "runnel/tensor.h"

namespace runnel::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Takes numbers, bytes and Unicode strings, in either byte order and either memory order.
Tensor ParseNpy(std::string_view bytes);
// bfloat16, which NumPy lacks, is written as float32, and strings as bytes.
std::string ToNpy(const Tensor& tensor);

}  // namespace runnel::cli
