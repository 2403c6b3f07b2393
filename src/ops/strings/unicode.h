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

// The character at `at`, which it moves past, or kMalformed. utf8proc cannot say how long a malformed sequence is.
inline int32_t ReadUtf8(std::string_view text, size_t& at) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  const uint8_t lead = bytes[at++];
  if (lead < 0xC2 || lead > 0xF4) return lead < 0x80 ? lead : kMalformed;
  int missing = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  int32_t code = lead & (0x3F >> missing);
  // The second byte's range rules out overlong forms, surrogates and code points beyond the last.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (; missing > 0 && at < text.size() && bytes[at] >= low && bytes[at] <= high; --missing) {
    code = code << 6 | (bytes[at++] & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return missing == 0 ? code : kMalformed;
}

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
