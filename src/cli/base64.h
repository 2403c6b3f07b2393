#pragma once

#include <string>
#include <string_view>

namespace runnel::cli {

std::string ToBase64(std::string_view bytes);
// Padding is optional.
std::string FromBase64(std::string_view text);

}  // namespace runnel::cli
