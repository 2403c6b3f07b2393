#include "graph/implementations.h"

#include <algorithm>

namespace runnel {
namespace {

// The two halves of a differentiated function name each other. The first hands the second what only that understands.
constexpr char kForwardHalf[] = "forward_function_name";
constexpr char kBackwardHalf[] = "backward_function_name";

std::string_view TextOf(const FunctionDef& function, const char* attr) {
  const auto found = function.attr().find(attr);
  return found != function.attr().end() ? std::string_view(found->second.s()) : std::string_view();
}

bool PrefersCpu(const FunctionDef& function) { return TextOf(function, "api_preferred_device") == "CPU"; }

// Either may be null.
bool SameTypes(const FunctionDef* a, const FunctionDef* b) {
  if (a == nullptr || b == nullptr) return a == b;
  const auto same = [](const OpDef::ArgDef& x, const OpDef::ArgDef& y) {
    return x.type() == y.type() && x.type_attr() == y.type_attr() && x.number_attr() == y.number_attr() &&
           x.type_list_attr() == y.type_list_attr() && x.is_ref() == y.is_ref();
  };
  return std::ranges::equal(a->signature().input_arg(), b->signature().input_arg(), same) &&
         std::ranges::equal(a->signature().output_arg(), b->signature().output_arg(), same);
}

// For a whole function or a forward half. Null if there is none.
const FunctionDef* FindAlternative(const FunctionLibraryDefinition& library, const FunctionDef& function) {
  const std::string_view interface = TextOf(function, "api_implements");
  // Searching decodes the whole library, which the models of Keras are spared: they call the one for the CPU.
  if (interface.empty() || PrefersCpu(function)) return nullptr;
  for (const std::string& name : library.ListFunctionNames()) {
    const FunctionDef* alternative = library.Find(name);
    if (alternative != nullptr && PrefersCpu(*alternative) && TextOf(*alternative, "api_implements") == interface &&
        TextOf(*alternative, kForwardHalf).empty() && SameTypes(&function, alternative) &&
        SameTypes(library.Find(TextOf(function, kBackwardHalf)), library.Find(TextOf(*alternative, kBackwardHalf)))) {
      return alternative;
    }
  }
  return nullptr;
}

}  // namespace

std::string CpuImplementation(const FunctionLibraryDefinition& library, std::string_view name) {
  const FunctionDef* called = library.Find(name);
  if (called == nullptr || TextOf(*called, "api_implements").empty()) return std::string(name);
  // A backward half goes where its forward half goes.
  const bool is_backward = !TextOf(*called, kForwardHalf).empty();
  const FunctionDef* leader = is_backward ? library.Find(TextOf(*called, kForwardHalf)) : called;
  const FunctionDef* alternative = leader != nullptr ? FindAlternative(library, *leader) : nullptr;
  if (alternative == nullptr) return std::string(name);
  return is_backward ? std::string(TextOf(*alternative, kBackwardHalf)) : alternative->signature().name();
}

FunctionDefLibrary WithCpuImplementations(const FunctionDefLibrary& library) {
  const FunctionLibraryDefinition original(OpRegistry::Global(), library);
  FunctionDefLibrary chosen = library;
  for (FunctionDef& function : *chosen.mutable_function()) {
    const std::string name = function.signature().name();
    const FunctionDef* alternative = original.Find(CpuImplementation(original, name));
    if (alternative == nullptr || alternative->signature().name() == name) continue;
    function = *alternative;
    function.mutable_signature()->set_name(name);
  }
  return chosen;
}

}  // namespace runnel
