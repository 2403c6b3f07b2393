// Base64 with the web-safe alphabet. Padding is optional, and nothing else is skipped.

#include <algorithm>
#include <array>
#include <string>

#include "ops/op.h"
#include "ops/strings/text.h"

namespace runnel {
namespace {

constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
constexpr auto kDigitValues = [] {
  std::array<int8_t, 256> values{};
  values.fill(-1);
  for (size_t i = 0; i < kAlphabet.size(); ++i) values[kAlphabet[i]] = static_cast<int8_t>(i);
  return values;
}();

void Encode(std::string_view bytes, bool pad, tstring& out) {
  out.resize_uninitialized(pad ? (bytes.size() + 2) / 3 * 4 : (bytes.size() * 4 + 2) / 3);
  char* to = out.mdata();
  char* const end = to + out.size();
  uint32_t pending = 0;
  int bits = 0;
  for (const uint8_t byte : bytes) {
    pending = pending << 8 | byte;
    for (bits += 8; bits >= 6; bits -= 6) *to++ = kAlphabet[pending >> (bits - 6) & 63];
  }
  if (bits > 0) *to++ = kAlphabet[pending << (6 - bits) & 63];
  std::fill(to, end, '=');
}

void Decode(std::string_view text, tstring& out) {
  if (text.size() % 4 == 0) text.remove_suffix(text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0);
  Require(text.size() % 4 != 1, "base64 text cannot have {} digits", text.size());
  out.resize_uninitialized(text.size() * 3 / 4);
  char* to = out.mdata();
  uint32_t pending = 0;
  int bits = 0;
  for (const uint8_t digit : text) {
    if (kDigitValues[digit] < 0)
      Reject("'{}' is not web-safe base64, which has '-' and '_' for '+' and '/'", Excerpt(text));
    pending = pending << 6 | kDigitValues[digit];
    for (bits += 6; bits >= 8; bits -= 8) *to++ = static_cast<char>(pending >> (bits - 8));
  }
}

void EncodeBase64(KernelContext& k) {
  const bool pad = k.attrs().Bool("pad");
  tstring* out = k.output(0).base<tstring>();
  for (const tstring& bytes : k.input(0).values<tstring>()) Encode(bytes, pad, *out++);
}

void DecodeBase64(KernelContext& k) {
  tstring* out = k.output(0).base<tstring>();
  for (const tstring& text : k.input(0).values<tstring>()) Decode(text, *out++);
}

const OpRecord kOps[] = {
    {.name = "EncodeBase64", .shape = UnchangedShape, .run = EncodeBase64, .gradient = ZeroGradient},
    {.name = "DecodeBase64", .shape = UnchangedShape, .run = DecodeBase64, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
