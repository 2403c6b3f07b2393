#pragma once

#include <string_view>

namespace runnel::xla {

// Marks a MaxPool of floats, or of narrower ones, that stands for XLA's: it gives NaN and minus infinity as they come.
inline constexpr std::string_view kStrictMaximumAttr = "_strict_maximum";

}  // namespace runnel::xla
