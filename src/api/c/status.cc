#include <utility>

#include "api/c/boundary.h"
#include "formats/files.h"

namespace runnel::capi {

void SetStatus(TF_Status* status, Status value) noexcept {
  if (status == nullptr) return;
  status->status = std::move(value);
  status->payloads.clear();
}

void RejectNull(const char* what) { Reject("a null pointer was given for {}", what); }

}  // namespace runnel::capi

using namespace runnel;
using namespace runnel::capi;

const char* TF_Version() { return "2.19.1"; }

TF_Status* TF_NewStatus() { return new (std::nothrow) TF_Status; }

void TF_DeleteStatus(TF_Status* status) { delete status; }

TF_Code TF_GetCode(const TF_Status* status) {
  return status != nullptr ? static_cast<TF_Code>(status->status.code()) : TF_INVALID_ARGUMENT;
}

const char* TF_Message(const TF_Status* status) {
  return status != nullptr ? StatusMessageAsCStr(status->status) : "the status is null";
}

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  Guard(nullptr, [&] { SetStatus(status, Status(static_cast<StatusCode>(code), TextOrEmpty(message))); });
}

void TF_SetStatusFromIOError(TF_Status* status, int error_code, const char* context) {
  Guard(nullptr, [&] { SetStatus(status, IoStatus(error_code, TextOrEmpty(context))); });
}

void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  if (status == nullptr || status->status.ok()) return;
  Guard(nullptr, [&] { status->payloads[std::string(TextOrEmpty(key))] = TextOrEmpty(value); });
}

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor, void* capture) {
  if (status == nullptr || visitor == nullptr) return;
  for (const auto& [key, value] : status->payloads) visitor(key.c_str(), value.c_str(), capture);
}
