#include "graph/function_body.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "graph/attr_conversion.h"
#include "runnel/node_def_util.h"

namespace runnel {
namespace {

// Keeps the sum of several lists within an int.
constexpr int kMaxOutputs = 1 << 30;

// Removes the first part of "node:output:i" from `rest`.
std::string_view TakePart(std::string_view& rest) {
  const std::string_view part = rest.substr(0, rest.find(':'));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

void Bind(AttrValue& value, const Attrs& bindings) {
  const auto bind_function = [&](NameAttrList& function) {
    for (auto& [name, inner] : *function.mutable_attr()) Bind(inner, bindings);
  };
  if (value.has_placeholder()) {
    AttrToProto(AttrFromProto(value, &bindings), &value);
  } else if (value.has_func()) {
    bind_function(*value.mutable_func());
  } else if (value.has_list()) {
    for (NameAttrList& function : *value.mutable_list()->mutable_func()) bind_function(function);
  }
}

}  // namespace

FunctionBody::FunctionBody(const FunctionDef& function, const Attrs* call_attrs, SignatureFinder find_signature)
    : function_(function), find_signature_(std::move(find_signature)) {
  if (call_attrs != nullptr) bindings_ = *call_attrs;
  for (const OpDef::AttrDef& attr : function.signature().attr()) {
    if (attr.has_default_value() && !bindings_.Has(attr.name()))
      bindings_.Set(attr.name(), AttrFromProto(attr.default_value()));
  }
  for (const OpDef::ArgDef& arg : function.signature().input_arg()) {
    const int begin = static_cast<int>(argument_types_.size());
    ArgTypes(arg, bindings_, argument_types_);
    arguments_[arg.name()] = {begin, static_cast<int>(argument_types_.size())};
  }
  nodes_.reserve(num_nodes());
  for (int i = 0; i < num_nodes(); ++i)
    Require(nodes_.try_emplace(node(i).name(), i).second, "two nodes are named '{}'", node(i).name());
}

NodeDef FunctionBody::BoundNode(int i) const {
  NodeDef def = node(i);
  for (auto& [name, value] : *def.mutable_attr()) Bind(value, bindings_);
  return def;
}

FunctionBody::Inputs FunctionBody::InputsOf(int node) const {
  Inputs inputs;
  for (const std::string_view input : function_.node_def(node).input()) {
    if (!input.starts_with('^')) {
      Resolve(input, inputs.data);
      continue;
    }
    const std::string_view name = input.substr(1);
    const auto argument = arguments_.find(name);
    if (argument == arguments_.end() || nodes_.contains(name)) {
      inputs.controls.push_back({FindNode(name), 0});
    } else if (argument->second.begin < argument->second.end) {
      inputs.controls.push_back({BodyTensor::kArgument, argument->second.begin});
    }
  }
  return inputs;
}

void FunctionBody::Resolve(std::string_view input, std::vector<BodyTensor>& tensors) const {
  std::string_view rest = input;
  const std::string_view name = TakePart(rest);
  // A node may be named like an argument, but only a node's name is followed by that of an output.
  const auto argument = rest.empty() || (rest[0] >= '0' && rest[0] <= '9') ? arguments_.find(name) : arguments_.end();
  int source = BodyTensor::kArgument;
  Range range{};
  if (argument != arguments_.end()) {
    range = argument->second;
  } else {
    source = FindNode(name);
    const std::string_view output = TakePart(rest);
    const OpDef* signature = find_signature_(node(source));
    range =
        signature != nullptr ? OutputRange(source, output, *signature) : Range{0, rest.empty() ? 1 : kMaxListLength};
  }
  if (!rest.empty()) {
    int index = -1;
    std::from_chars(rest.data(), rest.data() + rest.size(), index);
    Require(index >= 0 && index < range.end - range.begin, "there is no tensor '{}'", input);
    range = {range.begin + index, range.begin + index + 1};
  }
  for (int i = range.begin; i < range.end; ++i) tensors.push_back({source, i});
}

std::vector<BodyTensor> FunctionBody::Results(std::vector<DataType>* types) const {
  std::vector<BodyTensor> results;
  std::vector<DataType> declared;
  for (const OpDef::ArgDef& arg : function_.signature().output_arg()) {
    const auto result = function_.ret().find(arg.name());
    Require(result != function_.ret().end(), "nothing gives the result '{}'", arg.name());
    Resolve(result->second, results);
    ArgTypes(arg, bindings_, declared);
    Require(results.size() == declared.size(), "the result '{}' has the wrong number of tensors", arg.name());
  }
  if (types != nullptr) types->insert(types->end(), declared.begin(), declared.end());
  return results;
}

std::vector<int> FunctionBody::ControlOutputs() const {
  std::vector<int> nodes;
  for (const auto& [output, name] : function_.control_ret()) nodes.push_back(FindNode(name));
  std::ranges::sort(nodes, {}, [&](int i) -> const std::string& { return node(i).name(); });
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

int FunctionBody::FindNode(std::string_view name) const {
  const auto found = nodes_.find(name);
  Require(found != nodes_.end(), "there is no node named '{}'", name);
  return found->second;
}

FunctionBody::Range FunctionBody::OutputRange(int node, std::string_view output, const OpDef& signature) const {
  const NodeDef& def = function_.node_def(node);
  Range range{0, 0};
  for (const OpDef::ArgDef& arg : signature.output_arg()) {
    range = {range.end, range.end + CountTensors(def, signature, arg)};
    Require(range.end <= kMaxOutputs, "the node '{}' has over {} outputs", def.name(), kMaxOutputs);
    if (arg.name() == output) return range;
  }
  Reject("the node '{}' has no output named '{}'", def.name(), output);
}

// In constant time, so that the uses of a node with many outputs do not cost their square.
int FunctionBody::CountTensors(const NodeDef& def, const OpDef& signature, const OpDef::ArgDef& arg) const {
  const bool is_type_list = !arg.type_list_attr().empty();
  const std::string& name = is_type_list ? arg.type_list_attr() : arg.number_attr();
  if (name.empty()) return 1;
  const AttrValue* value = AttrSlice(def).Find(name);
  if (const OpDef::AttrDef* declared = value == nullptr ? FindAttr(name, signature) : nullptr;
      declared != nullptr && declared->has_default_value()) {
    value = &declared->default_value();
  }
  Require(value != nullptr, "node '{}' ({}): the attribute '{}' is missing", def.name(), def.op(), name);
  int64_t count = is_type_list ? value->list().type_size() : value->i();
  if (value->has_placeholder()) {
    Require(bindings_.Has(value->placeholder()), "the caller gives no value for ${}", value->placeholder());
    count = is_type_list ? std::ssize(bindings_.Types(value->placeholder())) : bindings_.Int(value->placeholder());
  }
  Require(count >= 0 && count <= kMaxListLength,
          "node '{}' ({}): the attribute '{}' must be between 0 and {}, but is {}", def.name(), def.op(), name,
          kMaxListLength, count);
  return static_cast<int>(count);
}

}  // namespace runnel
