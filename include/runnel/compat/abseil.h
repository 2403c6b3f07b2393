#ifndef RUNNEL_COMPAT_ABSEIL_H_
#define RUNNEL_COMPAT_ABSEIL_H_

// TensorFlow brings its own Abseil, which hides the system's, and programs call its statuses and texts by those names.
// So does Runnel: runnel.pc puts runnel/abseil/ first on the include path, where these headers stand in for Abseil's.
// The rest comes from the system's Abseil, if there is one. RUNNEL_SYSTEM_ABSEIL takes all of it from there.

#include "runnel/config.h"

#if defined(RUNNEL_SYSTEM_ABSEIL) || RUNNEL_ABSEIL_STATUS
#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/strings/substitute.h>
#elif __has_include(<absl/from_runnel.h>) || !__has_include(<absl/base/config.h>)
#include "runnel/compat/abseil_status.h"
#include "runnel/compat/abseil_strings.h"
#endif

#if __has_include(<absl/base/config.h>)
#include <absl/memory/memory.h>
#include <absl/types/optional.h>
#include <absl/types/span.h>
#else
#include "runnel/compat/abseil_extras.h"
#endif

#endif  // RUNNEL_COMPAT_ABSEIL_H_
