#pragma once

// Inside the library errors are thrown; Catch turns them into a Status at the boundary.

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include "runnel/data_type.h"
#include "runnel/span.h"
#include "runnel/status.h"
#include "runnel/tensor_shape.h"

namespace runnel {

// One argument of a message, borrowed and type-erased so that a check costs its caller little code.
class FormatArg {
 public:
  enum class Kind : uint8_t { kSigned, kUnsigned, kFloat, kDouble, kText, kType, kShape, kInts };

  template <std::signed_integral T>
  FormatArg(T value) : kind(Kind::kSigned), integer(value) {}
  template <std::unsigned_integral T>
  FormatArg(T value) : kind(Kind::kUnsigned), integer(static_cast<int64_t>(value)) {}
  FormatArg(float value) : kind(Kind::kFloat), real(value) {}
  FormatArg(double value) : kind(Kind::kDouble), real(value) {}
  FormatArg(DataType type) : kind(Kind::kType), integer(type) {}
  FormatArg(const PartialTensorShape& shape) : kind(Kind::kShape), integer(0), pointer(&shape) {}
  template <std::convertible_to<std::string_view> T>
  FormatArg(const T& text) : FormatArg(Kind::kText, std::string_view(text)) {}
  template <std::convertible_to<Span<const int64_t>> T>
  FormatArg(const T& ints) : FormatArg(Kind::kInts, Span<const int64_t>(ints)) {}

  Kind kind;
  union {
    int64_t integer;  // Also the length of what `pointer` points at.
    double real;
  };
  const void* pointer = nullptr;

 private:
  template <class Range>
  FormatArg(Kind of, Range range) : kind(of), integer(static_cast<int64_t>(range.size())), pointer(range.data()) {}
};

std::string FormatArgs(const char* format, Span<const FormatArg> args);
[[noreturn, gnu::cold]] void FailArgs(StatusCode code, const char* format, Span<const FormatArg> args);

// fmt's syntax, in no locale, for numbers, text, data types, shapes and lists of int64.
template <class... Args>
std::string Format(const char* format, const Args&... args) {
  return FormatArgs(format, std::initializer_list<FormatArg>{FormatArg(args)...});
}

template <class... Args>
[[noreturn]] void Fail(StatusCode code, const char* format, const Args&... args) {
  FailArgs(code, format, std::initializer_list<FormatArg>{FormatArg(args)...});
}

// Fails with INVALID_ARGUMENT.
template <class... Args>
[[noreturn]] void Reject(const char* format, const Args&... args) {
  Fail(StatusCode::kInvalidArgument, format, args...);
}

// Fails with INVALID_ARGUMENT unless `holds`. The arguments are evaluated either way.
template <class... Args>
void Require(bool holds, const char* format, const Args&... args) {
  if (!holds) [[unlikely]] {
    Reject(format, args...);
  }
}

void ThrowIfError(const Status& status);

// The status of the exception being handled. Only for use inside a catch block.
Status CurrentExceptionStatus() noexcept;
// Throws the exception being handled again, as "context: message".
[[noreturn]] void RethrowWithContext(std::string_view context);

template <class Body>
Status Catch(Body&& body) noexcept {
  try {
    body();
    return {};
  } catch (...) {
    return CurrentExceptionStatus();
  }
}

// For an allocation that might have succeeded at another time, unlike one that is past a limit.
[[noreturn]] void FailAllocation(size_t bytes);
// Whether the status comes from FailAllocation or std::bad_alloc, whatever context it has been given since.
bool IsOutOfMemory(const Status& status);

// As Catch, for a caller that takes failure to say something of its input. Running out of memory does not, and is
// thrown on.
template <class Body>
Status CatchBadInput(Body&& body) {
  Status status = Catch(body);
  if (!status.ok() && IsOutOfMemory(status)) ThrowIfError(status);
  return status;
}

// Arithmetic on sizes that come from users; overflow is INVALID_ARGUMENT.
int64_t CheckedAdd(int64_t a, int64_t b);
int64_t CheckedMul(int64_t a, int64_t b);

}  // namespace runnel
