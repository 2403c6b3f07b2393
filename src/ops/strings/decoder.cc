#include <iconv.h>
#include <utf8proc.h>

#include <cerrno>

#include "base/error.h"
#include "ops/strings/unicode.h"

namespace runnel {
namespace {

constexpr int32_t kByteOrderMark = 0xFEFF;

// Names of encodings are compared without punctuation or letter case.
std::string CanonicalName(std::string_view encoding) {
  std::string name;
  for (const char c : encoding) {
    if (c != '-' && c != '_' && c != ' ') name += c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  }
  return name;
}

}  // namespace

Decoder::Decoder(std::string_view encoding) {
  const std::string name = CanonicalName(encoding);
  if (name == "UTF8") return;
  if (name.starts_with("UTF16") || name.starts_with("UTF32")) {
    const std::string order = name.substr(5);
    Require(order.empty() || order == "BE" || order == "LE", "the encoding '{}' is not known", encoding);
    unit_bytes_ = name[3] == '1' ? 2 : 4;
    order_ = order.empty() ? ByteOrder::kMarked : order == "BE" ? ByteOrder::kBig : ByteOrder::kLittle;
    return;
  }
  // To iconv an empty name means the locale's encoding, and a slash starts options.
  Require(!name.empty() && name.find('/') == std::string::npos, "the encoding '{}' is not known", encoding);
  // TensorFlow's Shift JIS is the Windows variant, which keeps the backslash.
  iconv_t converter =
      iconv_open("UTF-32LE", name == "SHIFTJIS" || name == "SJIS" ? "CP932" : std::string(encoding).c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) converter = iconv_open("UTF-32LE", name.c_str());
  Require(reinterpret_cast<intptr_t>(converter) != -1, "the encoding '{}' is not known", encoding);
  converter_.reset(converter, iconv_close);
}

const std::vector<Character>& Decoder::Decode(std::string_view text) {
  characters_.clear();
  if (converter_ != nullptr) {
    DecodeByIconv(text);
  } else if (unit_bytes_ == 1) {
    DecodeUtf8(text);
  } else {
    DecodeWide(text);
  }
  return characters_;
}

void Decoder::DecodeUtf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const auto start = static_cast<int64_t>(at);
    characters_.push_back({ReadUtf8(text, at), start});
  }
}

void Decoder::DecodeWide(std::string_view text) {
  bool little = order_ == ByteOrder::kLittle;
  const auto unit_at = [&](size_t at) {
    if (at + unit_bytes_ > text.size()) return kMalformed;
    uint32_t unit = 0;
    for (size_t i = 0; i < unit_bytes_; ++i) {
      unit = unit << 8 | static_cast<uint8_t>(text[at + (little ? unit_bytes_ - 1 - i : i)]);
    }
    return static_cast<int32_t>(unit);
  };
  size_t at = 0;
  if (order_ == ByteOrder::kMarked) {
    little = true;
    little = unit_at(0) == kByteOrderMark;
    if (unit_at(0) == kByteOrderMark) at = unit_bytes_;
  }
  // A byte order mark counts as part of the first character.
  for (size_t start = 0; at < text.size(); start = at) {
    int32_t code = unit_at(at);
    at += unit_bytes_;
    if (unit_bytes_ == 2 && code >> 10 == 0xD800 >> 10) {
      const int32_t second = unit_at(at);
      const bool paired = second >> 10 == 0xDC00 >> 10;
      if (paired) code = 0x10000 + ((code & 0x3FF) << 10 | (second & 0x3FF));
      if (paired || second == kMalformed) at += unit_bytes_;
    }
    characters_.push_back({IsScalarValue(code) ? code : kMalformed, static_cast<int64_t>(start)});
  }
}

void Decoder::DecodeByIconv(std::string_view text) {
  iconv(converter_.get(), nullptr, nullptr, nullptr, nullptr);
  char* in = const_cast<char*>(text.data());
  size_t in_left = text.size();
  // Room for one character at a time gives each its offset. The last calls drain what the converter held back.
  while (true) {
    const int64_t start = in - text.data();
    const bool draining = in_left == 0;
    int32_t code = kMalformed;
    char* out = reinterpret_cast<char*>(&code);
    size_t out_left = sizeof code;
    const bool stopped = iconv(converter_.get(), draining ? nullptr : &in, &in_left, &out, &out_left) == SIZE_MAX;
    if (out_left != 0) {
      if (draining) return;
      if (!stopped) continue;
      const size_t skipped = errno == EINVAL ? in_left : std::min<size_t>(in_left, 1);
      in += skipped;
      in_left -= skipped;
    }
    characters_.push_back({code, start});
  }
}

void AppendUtf8(int32_t code, std::string& text) {
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(code, bytes));
}

}  // namespace runnel
