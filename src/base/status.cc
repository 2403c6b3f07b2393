#include "runnel/status.h"

#include <array>
#include <ostream>

#if !RUNNEL_ABSEIL_STATUS
namespace runnel {

std::string StatusCodeToString(StatusCode code) {
  static constexpr std::array kNames = {
      "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
      "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
      "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
      "DATA_LOSS", "UNAUTHENTICATED"};
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : "UNKNOWN";
}

std::string Status::ToString() const { return ok() ? "OK" : StatusCodeToString(code_) + ": " + message_; }

std::ostream& operator<<(std::ostream& out, const Status& status) { return out << status.ToString(); }
std::ostream& operator<<(std::ostream& out, StatusCode code) { return out << StatusCodeToString(code); }

const char* StatusError::what() const noexcept { return status_.error_message().c_str(); }

}  // namespace runnel
#endif
