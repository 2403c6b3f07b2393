#pragma once

#include <string_view>

namespace runnel {

// Marks a function that is called again and again with the same handles. A session compiles it for the resources that
// they name, so that its variables are constants as they are in a graph.
inline constexpr std::string_view kBindsResourcesAttr = "_binds_resources";

}  // namespace runnel
