#pragma once

#include <string_view>

#include "base/attrs.h"

namespace runnel::ir {

// `attrs`, with the defaults of the op's signature, if it has one, for those that it lacks.
Attrs WithDefaults(std::string_view op, const Attrs& attrs);

}  // namespace runnel::ir
