#pragma once

// A library may hold several functions that name one interface in `api_implements`, each for the device in its
// `api_preferred_device`. A call to any of them runs the one for its device.

#include <string>
#include <string_view>

#include "runnel/function_library.h"

namespace runnel {

// The function that a call to `name` runs on a CPU, which is mostly that function itself.
std::string CpuImplementation(const FunctionLibraryDefinition& library, std::string_view name);
// A copy of the library in which every function has the body of that one.
FunctionDefLibrary WithCpuImplementations(const FunctionDefLibrary& library);

}  // namespace runnel
