#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runnel/tensor.h"

namespace runnel::cli {

// Fields of a protocol buffer, which is its fields one after another.
std::string NumberField(int number, uint64_t value);
std::string BytesField(int number, std::string_view bytes);

// One feature, of strings, floats or int64.
std::string FeatureEntry(std::string_view name, const Tensor& values);
// A serialized tf.Example, from such entries one after another.
std::string ExampleOf(std::string_view entries);

}  // namespace runnel::cli
