#pragma once

// Text in any encoding, to and from code points.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace runnel {

inline constexpr int32_t kMalformed = -1;
inline constexpr int32_t kReplacementCharacter = 0xFFFD;
inline constexpr int32_t kLastCodePoint = 0x10FFFF;

constexpr bool IsSurrogate(int32_t code) { return code >= 0xD800 && code <= 0xDFFF; }
// Whether a code point can be written in UTF-8.
constexpr bool IsScalarValue(int32_t code) { return code >= 0 && code <= kLastCodePoint && !IsSurrogate(code); }

struct Character {
  int32_t code;    // Or kMalformed.
  int64_t offset;  // Of its first byte.
};

// Marks malformed bytes as the Unicode standard recommends: each longest start of a valid sequence is one character.
// For one thread at a time.
class Decoder {
 public:
  // Takes UTF-8, UTF-16, UTF-32 and whatever iconv knows, in any letter case; other names are INVALID_ARGUMENT.
  explicit Decoder(std::string_view encoding);

  // The result lasts until the next call.
  const std::vector<Character>& Decode(std::string_view text);

 private:
  enum class ByteOrder : uint8_t { kBig, kLittle, kMarked };

  void DecodeUtf8(std::string_view text);
  void DecodeWide(std::string_view text);
  void DecodeByIconv(std::string_view text);

  size_t unit_bytes_ = 1;
  ByteOrder order_ = ByteOrder::kMarked;
  std::shared_ptr<void> converter_;
  std::vector<Character> characters_;
};

// `code` is a scalar value.
void AppendUtf8(int32_t code, std::string& text);

}  // namespace runnel
