#pragma once

// Writes graphs and functions as text, for what TestGraph cannot build. Most tensors are floats.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace runnel::test::text {

using Names = std::vector<std::string>;
using AttrTexts = std::vector<std::pair<std::string, std::string>>;

inline const std::string kFloat = "type: DT_FLOAT";

// The fields of a NodeDef.
inline std::string Node(std::string_view name, std::string_view op, const Names& inputs = {},
                        const AttrTexts& attrs = {{"T", kFloat}}) {
  std::string text = Format("name: '{}' op: '{}'", name, op);
  for (const std::string& input : inputs) text += Format(" input: '{}'", input);
  for (const auto& [key, value] : attrs) text += Format(" attr {{ key: '{}' value {{ {} }} }}", key, value);
  return text;
}

inline std::string Literal(std::string_view name, std::string_view type, std::string_view tensor,
                           const Names& after = {}) {
  return Node(
      name, "Const", after,
      {{"dtype", Format("type: DT_{}", type)}, {"value", Format("tensor {{ dtype: DT_{} {} }}", type, tensor)}});
}
inline std::string Number(std::string_view name, double value, const Names& after = {}) {
  return Literal(name, "FLOAT", Format("float_val: {}", value), after);
}
inline std::string Input(std::string_view name) { return Node(name, "Placeholder", {}, {{"dtype", kFloat}}); }
// An op on a variable of floats.
inline std::string Access(std::string_view name, std::string_view op, const Names& inputs) {
  return Node(name, op, inputs, {{"dtype", kFloat}});
}
inline std::string Handle(std::string_view name, std::string_view shape = "") {
  return Node(
      name, "VarHandleOp", {},
      {{"dtype", kFloat}, {"shape", Format("shape {{ {} }}", shape)}, {"shared_name", Format("s: '{}'", name)}});
}

inline std::string Types(const Names& types) {
  std::string text;
  for (const std::string& type : types) text += Format("type: DT_{} ", type);
  return Format("list {{ {}}}", text);
}
inline std::string Func(std::string_view name) { return Format("func {{ name: '{}' }}", name); }

// The fields of a FunctionDef. Arguments are names with types, and results tensors with types.
inline std::string Function(std::string_view name, const AttrTexts& arguments, const AttrTexts& results,
                            const Names& nodes, const Names& control_outputs = {}) {
  std::string signature = Format("name: '{}' is_stateful: true", name);
  std::string rest;
  for (const auto& [argument, type] : arguments)
    signature += Format(" input_arg {{ name: '{}' type: DT_{} }}", argument, type);
  for (size_t i = 0; i < results.size(); ++i) {
    signature += Format(" output_arg {{ name: 'r{}' type: DT_{} }}", i, results[i].second);
    rest += Format(" ret {{ key: 'r{}' value: '{}' }}", i, results[i].first);
  }
  for (const std::string& node : control_outputs) {
    signature += Format(" control_output: '{}'", node);
    rest += Format(" control_ret {{ key: '{0}' value: '{0}' }}", node);
  }
  for (const std::string& node : nodes) rest += Format(" node_def {{ {} }}", node);
  return Format("signature {{ {} }}{}", signature, rest);
}

inline std::string Graph(const Names& nodes, const Names& functions = {}, std::string_view library = "") {
  std::string text = "versions { producer: 1900 }";
  for (const std::string& node : nodes) text += Format(" node {{ {} }}", node);
  text += " library {";
  for (const std::string& function : functions) text += Format(" function {{ {} }}", function);
  return Format("{} {} }}", text, library);
}

}  // namespace runnel::test::text
