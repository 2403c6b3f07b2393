#pragma once

// Words and numbers as people read them.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runnel/model.h"

namespace runnel::cli {

std::string Join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::string Lowercase(std::string_view text);
std::string_view WithoutBom(std::string_view text);
bool IsUtf8(std::string_view text);

// With escapes for control characters, those that change the direction of text, and bytes that are not UTF-8.
std::string Printable(std::string_view text);
// At most this many bytes, with "..." for the middle.
std::string Shortened(std::string_view text, size_t limit);

// A step's name without the scopes of the calls that it was inlined from.
std::string WithoutCalls(std::string_view name);
// The scope that all these nodes lie in, with its slash.
std::string SharedScope(const std::vector<std::string>& names);

// As NumPy has it: "float32".
std::string TypeName(DataType type);
// "[?, 3]".
std::string ShapeText(const PartialTensorShape& shape);
// "float32 [?, 3]".
std::string TypeAndShape(DataType type, const PartialTensorShape& shape);
// "the input 'x' wants float32 [?, 3]".
std::string Wants(const TensorSpec& input);
std::vector<std::string> NamesOf(const std::vector<TensorSpec>& specs);
std::string BytesText(double bytes);
std::string SecondsText(double seconds);
// "1 node", "2 nodes".
std::string Counted(int64_t count, std::string_view noun);

}  // namespace runnel::cli
