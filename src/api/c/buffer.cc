#include <google/protobuf/message_lite.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "api/c/boundary.h"
#include "formats/proto_io.h"

namespace runnel::capi {
namespace {

char* Allocate(TF_Buffer* buffer, size_t length) {
  RequireEmpty(buffer);
  void* data = std::malloc(std::max<size_t>(length, 1));
  if (data == nullptr) throw std::bad_alloc();
  *buffer = {data, length, [](void* bytes, size_t /*length*/) { std::free(bytes); }};
  return static_cast<char*>(data);
}

template <class Contents>
TF_Buffer* NewFilled(const Contents& contents) {
  auto buffer = std::make_unique<TF_Buffer>();
  Fill(buffer.get(), contents);
  return buffer.release();
}

}  // namespace

std::string_view Bytes(const void* data, size_t length, const char* what) {
  return length == 0 ? std::string_view("") : std::string_view(&Given(static_cast<const char*>(data), what), length);
}

std::string_view Bytes(const TF_Buffer* buffer, const char* what) {
  Given(buffer, what);
  return Bytes(buffer->data, buffer->length, what);
}

void Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (!ParseBinaryProto(bytes, message)) Reject("{}", WhyNotBinaryProto(bytes, message));
}

void RequireEmpty(const TF_Buffer* buffer) {
  Require(Given(buffer, "the output buffer").data == nullptr, "the output buffer must be empty; use TF_NewBuffer");
}

void Fill(TF_Buffer* buffer, std::string_view bytes) { bytes.copy(Allocate(buffer, bytes.size()), bytes.size()); }

void Fill(TF_Buffer* buffer, const google::protobuf::MessageLite& message) {
  char* bytes = Allocate(buffer, SerializedSize(message));
  SerializeWithCachedSizes(message, bytes);
}

TF_Buffer* NewBuffer(const google::protobuf::MessageLite& message) { return NewFilled(message); }

}  // namespace runnel::capi

using namespace runnel::capi;

TF_Buffer* TF_NewBuffer() { return new (std::nothrow) TF_Buffer{}; }

TF_Buffer* TF_NewBufferFromString(const void* proto, size_t proto_len) {
  return Guard(nullptr, [&] { return NewFilled(Bytes(proto, proto_len, "the bytes")); });
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return buffer != nullptr ? *buffer : TF_Buffer{}; }
