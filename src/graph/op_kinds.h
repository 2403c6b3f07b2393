#pragma once

// Groups of ops, for code that has only an op's name. Each lists its members in full: a part of a name says nothing,
// since a function or a custom op may be called anything.

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace runnel {

inline bool IsOneOf(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

inline bool IsPlaceholderOp(std::string_view op) {
  return IsOneOf(op, {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"});
}
inline bool IsVariableOp(std::string_view op) { return IsOneOf(op, {"Variable", "VariableV2", "VarHandleOp"}); }

// The lookup tables that last as long as a session, by whether they can change once they are filled.
inline bool IsReadOnlyTableOp(std::string_view op) { return IsOneOf(op, {"HashTable", "HashTableV2"}); }
inline bool IsMutableTableOp(std::string_view op) {
  return IsOneOf(op, {"MutableHashTable", "MutableHashTableV2", "MutableHashTableOfTensors",
                      "MutableHashTableOfTensorsV2", "MutableDenseHashTable", "MutableDenseHashTableV2"});
}

// The op that `op` is the reference or the stateless form of, or else `op` itself.
inline std::string_view PlainForm(std::string_view op) {
  static constexpr std::pair<std::string_view, std::string_view> kForms[] = {
      {"RefIdentity", "Identity"}, {"RefSwitch", "Switch"},
      {"RefMerge", "Merge"},       {"RefEnter", "Enter"},
      {"RefExit", "Exit"},         {"RefNextIteration", "NextIteration"},
      {"StatelessIf", "If"},       {"StatelessCase", "Case"},
      {"StatelessWhile", "While"}, {"XlaIf", "If"},
      {"XlaWhile", "While"}};
  for (const auto& [form, plain] : kForms) {
    if (op == form) return plain;
  }
  return op;
}

}  // namespace runnel
