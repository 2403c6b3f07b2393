#pragma once

// What every function of the C API needs: catching errors, checking arguments, statuses, buffers and tensors.

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/no_memory.h"
#include "base/thread_storage.h"
#include "runnel/tensor.h"
#include "tensorflow/c/c_api.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

struct TSL_Status {
  runnel::Status status;
  std::map<std::string, std::string> payloads;
};

struct TF_Tensor {
  runnel::Tensor tensor;
  // The length that the caller gave, which may exceed the elements; 0 for just the elements.
  size_t length = 0;
};

namespace runnel::capi {

// Both take null.
void SetStatus(TF_Status* status, Status value) noexcept;
inline void SetOk(TF_Status* status) noexcept {
  if (status != nullptr && !status->status.ok()) [[unlikely]] {
    SetStatus(status, {});
  }
}

// Returns what `body` returns. If it throws, the error goes into `status`, which may be null, and the result is
// `fallback`, or else zero.
template <class Body, class Result = std::invoke_result_t<Body>, class... Fallback>
Result Guard(TF_Status* status, Body&& body, Fallback... fallback) noexcept {
  if (!ReserveThreadStorage()) [[unlikely]] {
    SetStatus(status, NoMemoryStatus());
    return Result(fallback...);
  }
  try {
    SetOk(status);
    return body();
  } catch (...) {
    SetStatus(status, CurrentExceptionStatus());
    return Result(fallback...);
  }
}

[[noreturn]] void RejectNull(const char* what);

// `what` names the argument in the error for a null one.
template <class T>
T& Given(T* pointer, const char* what) {
  if (pointer == nullptr) [[unlikely]] {
    RejectNull(what);
  }
  return *pointer;
}

inline std::string_view Text(const char* text, const char* what) { return &Given(text, what); }
inline std::string_view TextOrEmpty(const char* text) { return text != nullptr ? text : ""; }

// A caller's array, which may be null if it is empty.
template <class T>
Span<T> Array(T* values, int64_t count, const char* what) {
  Require(count >= 0, "the number of {} is negative ({})", what, count);
  if (count > 0) Given(values, what);
  return {values, static_cast<size_t>(count)};
}

std::string_view Bytes(const void* data, size_t length, const char* what);
std::string_view Bytes(const TF_Buffer* buffer, const char* what);

// INVALID_ARGUMENT unless the bytes are a serialized message of this type.
void Parse(std::string_view bytes, google::protobuf::MessageLite& message);

// An output buffer must be there and empty.
void RequireEmpty(const TF_Buffer* buffer);
void Fill(TF_Buffer* buffer, std::string_view bytes);
void Fill(TF_Buffer* buffer, const google::protobuf::MessageLite& message);
TF_Buffer* NewBuffer(const google::protobuf::MessageLite& message);

// A negative rank is an unknown shape.
PartialTensorShape ShapeOf(const int64_t* dims, int rank);
// INVALID_ARGUMENT unless `rank` is the shape's.
void WriteDims(const PartialTensorShape& shape, int64_t* dims, int rank);

inline const Tensor& TensorOf(const TF_Tensor* tensor) { return Given(tensor, "the tensor").tensor; }
inline TF_DataType ToC(DataType type) { return static_cast<TF_DataType>(type); }
inline DataType FromC(TF_DataType type) { return static_cast<DataType>(type); }

}  // namespace runnel::capi
