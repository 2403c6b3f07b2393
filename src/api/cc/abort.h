#pragma once

#include <cstdio>
#include <cstdlib>

#include "runnel/status.h"

namespace runnel {

// Only for the builders that a program has asked to end it at the first error.
[[noreturn]] inline void AbortWith(const Status& status) {
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  std::abort();
}

}  // namespace runnel
