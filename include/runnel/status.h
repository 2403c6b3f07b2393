#ifndef RUNNEL_STATUS_H_
#define RUNNEL_STATUS_H_

#include <exception>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>

#include "runnel/config.h"
#include "runnel/export.h"

#if RUNNEL_ABSEIL_STATUS
#include <absl/status/statusor.h>

namespace runnel {

using absl::OkStatus;
using absl::Status;
using absl::StatusCode;
using absl::StatusCodeToString;
using absl::StatusMessageAsCStr;
using StatusError = absl::BadStatusOrAccess;

}  // namespace runnel

#else

namespace runnel {

// The numbers are those of TF_Code.
enum class StatusCode : int {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

// "INVALID_ARGUMENT" and the like.
RUNNEL_API std::string StatusCodeToString(StatusCode code);

// Success, or a code with a message. Const methods are safe from many threads. Programs know it as absl::Status too,
// and the tag keeps them from linking to another library's function that returns Abseil's own.
class RUNNEL_TAGGED Status {
  template <typename Other>
  using IfAbseilStatus = decltype(&Other::ErasePayload);

 public:
  Status() = default;
  Status(StatusCode code, std::string_view message)
      : code_(code), message_(code == StatusCode::kOk ? std::string_view() : message) {}
  static Status OK() { return {}; }
  // From and to Abseil's own class, for a program that uses that.
  template <typename Other, typename = IfAbseilStatus<Other>>
  Status(const Other& other)
      : Status(static_cast<StatusCode>(other.code()), {other.message().data(), other.message().size()}) {}
  template <typename Other, typename = IfAbseilStatus<Other>>
  operator Other() const {
    return Other(static_cast<decltype(Other().code())>(code_), message_);
  }

  bool ok() const { return code_ == StatusCode::kOk; }
  StatusCode code() const { return code_; }
  int raw_code() const { return static_cast<int>(code_); }
  std::string_view message() const { return message_; }
  const std::string& error_message() const { return message_; }
  // "OK", or the code's name and the message.
  std::string ToString() const;

  // Keeps the first error.
  void Update(const Status& other) {
    if (ok()) *this = other;
  }
  void IgnoreError() const {}

  friend bool operator==(const Status& a, const Status& b) { return a.code_ == b.code_ && a.message_ == b.message_; }
  friend bool operator!=(const Status& a, const Status& b) { return !(a == b); }

 private:
  StatusCode code_ = StatusCode::kOk;
  std::string message_;
};

inline Status OkStatus() { return {}; }
inline const char* StatusMessageAsCStr(const Status& status) { return status.error_message().c_str(); }
RUNNEL_API std::ostream& operator<<(std::ostream& out, const Status& status);
RUNNEL_API std::ostream& operator<<(std::ostream& out, StatusCode code);

// How errors travel inside the library. Whatever returns a Status catches it. A C++ caller meets it only where there
// is no status to return and TensorFlow would abort: an impossible TensorShape, or a Tensor viewed as the wrong type.
class RUNNEL_API StatusError : public std::exception {
 public:
  explicit StatusError(Status status) : status_(std::move(status)) {}
  const Status& status() const { return status_; }
  const char* what() const noexcept override;

 private:
  Status status_;
};

}  // namespace runnel

#endif  // RUNNEL_ABSEIL_STATUS
#endif  // RUNNEL_STATUS_H_
