#pragma once

// The elements of tensors whose type is known only when the command runs.

#include <cstdint>
#include <string>

#include "runnel/tensor.h"

namespace runnel::cli {

// Holds every real element exactly, 64-bit integers included.
using Number = long double;

// A complex tensor counts as twice as many real numbers.
int64_t CountNumbers(const Tensor& tensor);
Number NumberAt(const Tensor& tensor, int64_t index);
// Fails if the type cannot hold the number; floating types may round it.
void SetNumber(Tensor& tensor, int64_t index, Number number);
// The shortest text that reads back as the same number: "0.1", "true", "NaN", "-Infinity".
std::string NumberText(const Tensor& tensor, int64_t index);

// Fails as SetNumber does, and between numbers and strings.
Tensor ConvertTensor(const Tensor& tensor, DataType type);
// Strings or plain bytes, between tensors of one type.
void CopyElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count);

}  // namespace runnel::cli
