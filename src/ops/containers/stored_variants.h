#pragma once

#include <string>

#include "base/objects.h"

namespace runnel {

// As AsString gives it: "Variant<type: int value: 5>".
std::string DescribeVariant(const Variant& variant);

}  // namespace runnel
