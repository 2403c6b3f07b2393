#pragma once

#include <fmt/format.h>

#include <string_view>

namespace runnel::server {

// Writes the time and the text to standard error as one line, whatever the text holds. Safe from many threads.
void LogLine(std::string_view text);

template <class... Args>
void Log(fmt::format_string<const Args&...> format, const Args&... arguments) {
  LogLine(fmt::format(format, arguments...));
}

}  // namespace runnel::server
