#ifndef RUNNEL_COMPAT_STRINGS_H_
#define RUNNEL_COMPAT_STRINGS_H_

// The helpers for texts and paths that TensorFlow's examples use.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runnel/compat/namespaces.h"
#include "runnel/export.h"
#include "runnel/span.h"
#include "runnel/str_cat.h"

RUNNEL_SHARE_NAMESPACE(io)
RUNNEL_SHARE_NAMESPACE(str_util)
RUNNEL_SHARE_NAMESPACE(strings)

namespace runnel::compat {
namespace strings {

// As runnel::StrCat, but floats get as many digits as tell them apart.
RUNNEL_API std::string Exact(float number);
RUNNEL_API std::string Exact(double number);
template <typename Piece>
const Piece& Exact(const Piece& piece) {
  return piece;
}
template <typename... Pieces>
std::string StrCat(const Pieces&... pieces) {
  return runnel::StrCat(Exact(pieces)...);
}
template <typename... Pieces>
void StrAppend(std::string* text, const Pieces&... pieces) {
  runnel::StrAppend(text, Exact(pieces)...);
}

RUNNEL_API std::string Printf(const char* format, ...) __attribute__((format(printf, 1, 2)));
// The number may have spaces around it.
RUNNEL_API bool safe_strto32(std::string_view text, int32_t* value);
RUNNEL_API bool safe_strto64(std::string_view text, int64_t* value);
RUNNEL_API bool safe_strtof(std::string_view text, float* value);
RUNNEL_API bool safe_strtod(std::string_view text, double* value);

}  // namespace strings

namespace str_util {

inline bool StartsWith(std::string_view text, std::string_view start) { return text.substr(0, start.size()) == start; }
inline bool EndsWith(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}
inline bool StrContains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
// Of ASCII letters.
RUNNEL_API std::string Lowercase(std::string_view text);
RUNNEL_API std::string Uppercase(std::string_view text);
// At any of the characters. The empty text has no parts.
RUNNEL_API std::vector<std::string> Split(std::string_view text, std::string_view separators);
inline std::vector<std::string> Split(std::string_view text, char separator) { return Split(text, {&separator, 1}); }

template <typename Range>
std::string Join(const Range& pieces, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& piece : pieces) {
    runnel::StrAppend(&text, before, piece);
    before = separator;
  }
  return text;
}

}  // namespace str_util

namespace io {

// Puts one slash between the parts that are not empty.
RUNNEL_API std::string JoinParts(Span<const std::string_view> parts);
template <typename... Parts>
std::string JoinPath(const Parts&... parts) {
  return JoinParts({std::string_view(parts)...});
}
RUNNEL_API std::string_view Dirname(std::string_view path);
RUNNEL_API std::string_view Basename(std::string_view path);
// Without the dot.
RUNNEL_API std::string_view Extension(std::string_view path);
inline bool IsAbsolutePath(std::string_view path) { return str_util::StartsWith(path, "/"); }

}  // namespace io
}  // namespace runnel::compat

#endif  // RUNNEL_COMPAT_STRINGS_H_
