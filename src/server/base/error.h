#pragma once

// Errors travel as StatusError, and become a reply or a log line where a request or a load ends.

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "runnel/status.h"

namespace runnel::server {

[[noreturn]] void Throw(StatusCode code, std::string_view message);

template <class... Args>
[[noreturn]] void Fail(StatusCode code, fmt::format_string<const Args&...> format, const Args&... arguments) {
  Throw(code, fmt::format(format, arguments...));
}

template <class... Args>
[[noreturn]] void Reject(fmt::format_string<const Args&...> format, const Args&... arguments) {
  Fail<Args...>(StatusCode::kInvalidArgument, format, arguments...);
}

void Check(const Status& status);
// The exception that is being handled.
Status CurrentStatus();

template <class Body>
Status Catch(Body&& body) {
  try {
    body();
    return {};
  } catch (...) {
    return CurrentStatus();
  }
}

// Valid UTF-8 on one line, of at most `most` bytes. Control characters and stray bytes are spelled as \xNN.
std::string Printable(std::string_view text, size_t most);
// A client's text, cut short and in quotes, for a message.
std::string Quote(std::string_view text);
// What a client is told of a failure.
std::string MessageOf(const Status& status);

}  // namespace runnel::server
