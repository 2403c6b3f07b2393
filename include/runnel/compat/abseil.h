#ifndef RUNNEL_COMPAT_ABSEIL_H_
#define RUNNEL_COMPAT_ABSEIL_H_

// TensorFlow's statuses, spans and string helpers are Abseil's, and programs often call them so. Where Abseil is not
// installed, those names are Runnel's. Where it is, they are its own, and absl::Status is not tensorflow::Status.

#if !__has_include(<absl/base/config.h>)

#include <string_view>

#include "runnel/compat/errors.h"
#include "runnel/compat/strings.h"

namespace runnel::compat::abseil {

#define RUNNEL_ERROR(Name, NAME)                                                                 \
  inline Status Name##Error(std::string_view message) { return {StatusCode::k##Name, message}; } \
  using errors::Is##Name;
RUNNEL_FOR_EACH_ERROR(RUNNEL_ERROR)
#undef RUNNEL_ERROR

inline bool SimpleAtoi(std::string_view text, int32_t* value) { return strings::safe_strto32(text, value); }
inline bool SimpleAtoi(std::string_view text, int64_t* value) { return strings::safe_strto64(text, value); }
inline bool SimpleAtof(std::string_view text, float* value) { return strings::safe_strtof(text, value); }
inline bool SimpleAtod(std::string_view text, double* value) { return strings::safe_strtod(text, value); }

template <typename Range>
std::string StrJoin(const Range& pieces, std::string_view separator) {
  return str_util::Join(pieces, separator);
}

}  // namespace runnel::compat::abseil

namespace absl {
using namespace ::runnel::compat::abseil;
using runnel::OkStatus;
using runnel::Span;
using runnel::Status;
using runnel::StatusCode;
using runnel::StatusCodeToString;
using runnel::StatusOr;
using runnel::StrAppend;
using runnel::StrCat;
using runnel::compat::str_util::EndsWith;
using runnel::compat::str_util::StartsWith;
using runnel::compat::str_util::StrContains;
using std::string_view;
}  // namespace absl

#endif

#endif  // RUNNEL_COMPAT_ABSEIL_H_
