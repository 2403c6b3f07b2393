#pragma once

// NumPy's .npy files, versions 1 to 3.

#include <string>
#include <string_view>

#include "runnel/tensor.h"

namespace runnel::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Takes numbers, bytes and Unicode strings, in either byte order and either memory order.
Tensor ParseNpy(std::string_view bytes);
// Strings are written as bytes. `name` is for messages.
std::string ToNpy(const Tensor& tensor, std::string_view name);
// Fails for a string that the file could not hold.
void CheckNpyText(std::string_view text, std::string_view name);
// The type that is written for one: bfloat16, which NumPy lacks, becomes float32.
inline DataType NpyType(DataType type) { return type == DT_BFLOAT16 ? DT_FLOAT : type; }
// All that comes before the elements. Strings are padded with zeros to `string_bytes`.
std::string NpyHeader(DataType type, const TensorShape& shape, size_t string_bytes);

}  // namespace runnel::cli
