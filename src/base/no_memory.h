#pragma once

#include "runnel/status.h"

namespace runnel {

// RESOURCE_EXHAUSTED, which can be had and copied when there is no memory to make a status.
const Status& NoMemoryStatus() noexcept;

}  // namespace runnel
