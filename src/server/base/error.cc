#include "server/base/error.h"

#include <utf8proc.h>

#include <new>

namespace runnel::server {

void Throw(StatusCode code, std::string_view message) { throw StatusError(Status(code, message)); }

void Check(const Status& status) {
  if (!status.ok()) throw StatusError(status);
}

Status CurrentStatus() {
  try {
    throw;
  } catch (const StatusError& error) {
    return error.status();
  } catch (const std::bad_alloc&) {
    return {StatusCode::kResourceExhausted, "out of memory"};
  } catch (const std::exception& error) {
    return {StatusCode::kInternal, error.what()};
  }
}

std::string Printable(std::string_view text, size_t most) {
  constexpr std::string_view kCut = "...";
  std::string shown;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), text.size(), &point);
    const utf8proc_category_t kind = length > 0 ? utf8proc_category(point) : UTF8PROC_CATEGORY_CC;
    const bool plain = kind != UTF8PROC_CATEGORY_CC && kind != UTF8PROC_CATEGORY_ZL && kind != UTF8PROC_CATEGORY_ZP;
    const std::string piece =
        plain ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    if (shown.size() + piece.size() + kCut.size() > most) return shown.append(kCut);
    shown += piece;
    text.remove_prefix(plain ? length : 1);
  }
  return shown;
}

std::string Quote(std::string_view text) { return "'" + Printable(text, 200) + "'"; }

// gRPC sends the text in a header, whose size is limited.
std::string MessageOf(const Status& status) { return Printable(status.message(), 1024); }

}  // namespace runnel::server
