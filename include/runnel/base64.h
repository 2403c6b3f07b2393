#ifndef RUNNEL_BASE64_H_
#define RUNNEL_BASE64_H_

// Base64 as in RFC 4648, which is how JSON requests and the ops EncodeBase64 and DecodeBase64 spell bytes.

#include <cstdint>
#include <string>
#include <string_view>

#include "runnel/status_or.h"

namespace runnel {

// The web-safe alphabet has '-' and '_' where the standard one has '+' and '/'.
enum class Base64Alphabet : uint8_t { kStandard, kWebSafe };

RUNNEL_API std::string ToBase64(std::string_view bytes, Base64Alphabet alphabet, bool pad);
// Padding is optional, and nothing else is skipped. INVALID_ARGUMENT for any other text.
RUNNEL_API StatusOr<std::string> FromBase64(std::string_view text, Base64Alphabet alphabet);

}  // namespace runnel

#endif  // RUNNEL_BASE64_H_
