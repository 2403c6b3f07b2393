#pragma once

// An XlaCallModule node is a call of its StableHLO module, which is translated into TensorFlow's ops. The module and
// each of its regions are functions that no library holds: their attributes say all about them, so they can be inlined
// or called at run time like any other.

#include <set>
#include <string>

#include "compiler/import/source.h"

namespace runnel::ir {

// The function that has this name, and an XlaCallModule's attributes, is the node's module. No other function can be
// named like an op.
inline constexpr std::string_view kModuleFunction = "XlaCallModule";

bool IsStableHlo(const FunctionAttr& function);
// Throws StatusError, as the next does.
Source SourceOfStableHlo(const FunctionAttr& function);
// The ops and custom calls that the module of a node with these attributes needs on a CPU, and that Runnel lacks.
std::set<std::string> UnsupportedInModule(const Attrs& attrs);

}  // namespace runnel::ir
