#pragma once

// What the ops that read text share. Nothing here depends on the locale.

#include <cstdint>
#include <string_view>

#include "runnel/tensor.h"

namespace runnel {

constexpr bool IsAsciiSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
constexpr bool IsAscii(std::string_view text) {
  unsigned char all = 0;
  for (const char c : text) all |= static_cast<unsigned char>(c);
  return all < 0x80;
}

constexpr std::string_view TrimLeft(std::string_view text) {
  while (!text.empty() && IsAsciiSpace(text.front())) text.remove_prefix(1);
  return text;
}

constexpr std::string_view Trim(std::string_view text) {
  while (!text.empty() && IsAsciiSpace(text.back())) text.remove_suffix(1);
  return TrimLeft(text);
}

// The start of a user's text, for an error message.
constexpr std::string_view Excerpt(std::string_view text) { return text.substr(0, 100); }

// Reads a number, with any white space around it, into element `index` of a tensor of floats, doubles or 32- or 64-bit
// integers. Returns whether the whole text was such a number.
bool ParseNumber(std::string_view text, Tensor& numbers, int64_t index);

}  // namespace runnel
