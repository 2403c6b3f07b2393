#include "base/error.h"

#include <fmt/args.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <new>
#include <stdexcept>

#include "base/no_memory.h"

namespace runnel {

std::string FormatArgs(const char* format, Span<const FormatArg> args) {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const FormatArg& arg : args) {
    switch (arg.kind) {
      case FormatArg::Kind::kSigned:
        store.push_back(arg.integer);
        break;
      case FormatArg::Kind::kUnsigned:
        store.push_back(static_cast<uint64_t>(arg.integer));
        break;
      case FormatArg::Kind::kFloat:
        store.push_back(static_cast<float>(arg.real));
        break;
      case FormatArg::Kind::kDouble:
        store.push_back(arg.real);
        break;
      case FormatArg::Kind::kText:
        store.push_back(fmt::string_view(static_cast<const char*>(arg.pointer), arg.integer));
        break;
      case FormatArg::Kind::kType:
        store.push_back(DataTypeString(static_cast<DataType>(arg.integer)));
        break;
      case FormatArg::Kind::kShape:
        store.push_back(static_cast<const PartialTensorShape*>(arg.pointer)->DebugString());
        break;
      case FormatArg::Kind::kInts: {
        const auto* ints = static_cast<const int64_t*>(arg.pointer);
        store.push_back(fmt::format("[{}]", fmt::join(ints, ints + arg.integer, ",")));
        break;
      }
    }
  }
  return fmt::vformat(format, store);
}

// Short enough that a string needs no memory for it.
constexpr std::string_view kOutOfMemory = "out of memory";
// Made ahead, since making one of Abseil's statuses takes memory and copying one does not. It is never destroyed.
static const Status& no_memory = *new Status(StatusCode::kResourceExhausted, kOutOfMemory);

const Status& NoMemoryStatus() noexcept { return no_memory; }

void FailArgs(StatusCode code, const char* format, Span<const FormatArg> args) {
  throw StatusError(Status(code, FormatArgs(format, args)));
}

void ThrowIfError(const Status& status) {
  if (!status.ok()) throw StatusError(status);
}

Status CurrentExceptionStatus() noexcept {
  try {
    try {
      throw;
    } catch (const StatusError& error) {
      return error.status();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::length_error&) {
      throw;
    } catch (const std::exception& error) {
      return {StatusCode::kInternal, error.what()};
    } catch (...) {
      return {StatusCode::kInternal, "unknown exception"};
    }
  } catch (...) {
    return no_memory;
  }
}

void FailAllocation(size_t bytes) {
  Fail(StatusCode::kResourceExhausted, "cannot allocate {} bytes: {}", bytes, kOutOfMemory);
}

bool IsOutOfMemory(const Status& status) {
  return status.code() == StatusCode::kResourceExhausted && status.message().ends_with(kOutOfMemory);
}

void RethrowWithContext(std::string_view context) {
  const Status status = CurrentExceptionStatus();
  Fail(status.code(), "{}: {}", context, status.message());
}

int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  Require(!__builtin_add_overflow(a, b, &sum), "{} + {} is too large", a, b);
  return sum;
}

int64_t CheckedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  Require(!__builtin_mul_overflow(a, b, &product), "{} * {} is too large", a, b);
  return product;
}

}  // namespace runnel
