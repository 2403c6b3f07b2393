#ifndef RUNNEL_COMPAT_ABSEIL_STATUS_H_
#define RUNNEL_COMPAT_ABSEIL_STATUS_H_

// Stands in for Abseil's statuses.

#include "runnel/compat/abseil_view.h"
#include "runnel/compat/errors.h"

namespace absl {

using runnel::OkStatus;
using runnel::Status;
using runnel::StatusCode;
using runnel::StatusCodeToString;
using runnel::StatusMessageAsCStr;
using runnel::StatusOr;
using BadStatusOrAccess = runnel::StatusError;

#define RUNNEL_ERROR(Name, NAME)                                                            \
  inline Status Name##Error(string_view message) { return {StatusCode::k##Name, message}; } \
  using tensorflow::errors::Is##Name;
RUNNEL_FOR_EACH_ERROR(RUNNEL_ERROR)
#undef RUNNEL_ERROR

}  // namespace absl

#endif  // RUNNEL_COMPAT_ABSEIL_STATUS_H_
