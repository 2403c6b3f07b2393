#pragma once

#include <string>
#include <string_view>

namespace runnel {

// For contents that failed to load: what they are instead and what to do about it ("is empty; ..."), or nothing if
// they are of no known kind. `head` is their first bytes, and `path` may be empty.
std::string RecognizeWrongFile(std::string_view head, std::string_view path = "");

// The same, with truncation or damage as the cause of last resort. `expected` is "a checkpoint index" or the like.
std::string ExplainBadFile(std::string_view head, std::string_view path, std::string_view expected);

}  // namespace runnel
