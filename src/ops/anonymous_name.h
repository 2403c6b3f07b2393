#pragma once

#include <string_view>

namespace runnel {

// Whether this is the shared name with which TensorFlow asks for a new resource that no name can find.
constexpr bool IsAnonymousName(std::string_view name) { return name == "cd2c89b7-88b7-44c8-ad83-06c2a9158347"; }

}  // namespace runnel
