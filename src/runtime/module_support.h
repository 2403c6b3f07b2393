#pragma once

#include <set>
#include <string>

#include "runnel/proto/node_def.pb.h"

namespace runnel {

// What the StableHLO module of an XlaCallModule node needs and Runnel lacks, such as "stablehlo.custom_call @name". A
// module that cannot be read gives one entry, which says why.
std::set<std::string> UnsupportedInModule(const NodeDef& node);

}  // namespace runnel
