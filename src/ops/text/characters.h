#pragma once

// Classes of code points as TensorFlow Text has them. Each function takes any integer.

#include <cstdint>

namespace runnel {

// Whether a character came after Unicode 12.1, which is the version of TensorFlow Text. Such a character has no script
// or category there and is never normalised, and models were trained on the tokens that result.
bool IsRecentCharacter(int32_t code);

// Unicode's White_Space property.
constexpr bool IsWhiteSpace(int32_t code) {
  if (code < 0x1680) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85 || code == 0xA0;
  return code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029 || code == 0x202F ||
         code == 0x205F || code == 0x3000;
}

// What BERT makes a word of its own: punctuation, the symbols of ASCII, and Chinese ideographs.
bool StandsAlone(int32_t code);

}  // namespace runnel
