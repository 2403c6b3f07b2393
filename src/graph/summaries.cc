// Attributes, nodes, signatures and graphs as short texts.

#include <google/protobuf/text_format.h>

#include <map>

#include "base/error.h"
#include "base/escape.h"
#include "runnel/graph.h"

namespace tensorflow {
namespace {

// A summary ends up in messages, so it stays short whatever the value.
constexpr size_t kMaxText = 80;
constexpr int kMaxItems = 50;
constexpr int64_t kMaxDecodedElements = 1 << 16;

template <class Range, class Describe>
std::string Join(const Range& items, std::string_view separator, Describe describe) {
  std::string text;
  int count = 0;
  for (const auto& item : items) {
    if (count > 0) text += separator;
    if (++count > kMaxItems) return text + "...";
    text += describe(item);
  }
  return text;
}

std::string SummarizeType(DataType type) { return DataType_IsValid(type) ? DataType_Name(type) : std::to_string(type); }

std::string SummarizeShape(const TensorShapeProto& shape) {
  if (shape.unknown_rank()) return "<unknown>";
  const auto size = [](const auto& dim) { return dim.size() == -1 ? "?" : std::to_string(dim.size()); };
  return "[" + Join(shape.dim(), ",", size) + "]";
}

std::string SummarizeTensor(const TensorProto& proto) {
  TensorShape shape;
  Tensor tensor;
  if (TensorShape::BuildTensorShape(proto.tensor_shape(), &shape).ok() && shape.num_elements() <= kMaxDecodedElements &&
      tensor.FromProto(proto))
    return tensor.DebugString();
  return Format("Tensor<type: {} shape: {}>", proto.dtype(), SummarizeShape(proto.tensor_shape()));
}

std::string SummarizeArg(const OpDef::ArgDef& arg) {
  std::string type = arg.type() != DT_INVALID ? DataTypeString(arg.type()) : arg.type_attr() + arg.type_list_attr();
  if (!arg.number_attr().empty()) type = arg.number_attr() + "*" + type;
  return arg.name() + ":" + (arg.is_ref() ? "Ref(" + type + ")" : type);
}

}  // namespace

std::string SummarizeAttrValue(const AttrValue& value) {
  switch (value.value_case()) {
    case AttrValue::kS:
      return "\"" + Escaped(value.s().substr(0, kMaxText), HighBytes::kEscape) +
             (value.s().size() > kMaxText ? "...\"" : "\"");
    case AttrValue::kI:
      return std::to_string(value.i());
    case AttrValue::kF:
      return Format("{}", value.f());
    case AttrValue::kB:
      return value.b() ? "true" : "false";
    case AttrValue::kType:
      return SummarizeType(value.type());
    case AttrValue::kShape:
      return SummarizeShape(value.shape());
    case AttrValue::kTensor:
      return SummarizeTensor(value.tensor());
    case AttrValue::kFunc:
      return value.func().name() + "[" + AttrSlice(&value.func().attr()).DebugString() + "]";
    case AttrValue::kPlaceholder:
      return "$" + value.placeholder();
    case AttrValue::kList: {
      std::vector<AttrValue> elements;
      internal::SplitList(value, &elements).IgnoreError();
      return "[" + Join(elements, ", ", SummarizeAttrValue) + "]";
    }
    default:
      return "<unset>";
  }
}

std::string AttrSlice::DebugString() const {
  std::map<std::string_view, const AttrValue*> sorted;
  for (const auto& [name, value] : *attrs_) sorted[name] = &value;
  return Join(sorted, ", ",
              [](const auto& entry) { return Format("{}={}", entry.first, SummarizeAttrValue(*entry.second)); });
}

std::string FormatNodeDefForError(const NodeDef& node) { return "{{node " + node.name() + "}}"; }

std::string SummarizeNodeDef(const NodeDef& node) {
  std::string attrs = AttrSlice(node).DebugString();
  if (!node.device().empty()) attrs += Format("{}_device=\"{}\"", attrs.empty() ? "" : ", ", node.device());
  return Format("{} = {}[{}]({})", FormatNodeDefForError(node), node.op(), attrs,
                Join(node.input(), ", ", [](const std::string& input) { return input; }));
}

std::string SummarizeOpDef(const OpDef& op_def) {
  std::string text =
      Format("Op<name={}; signature={} -> {}", op_def.name(), Join(op_def.input_arg(), ", ", SummarizeArg),
             Join(op_def.output_arg(), ", ", SummarizeArg));
  for (const OpDef::AttrDef& attr : op_def.attr()) {
    text += Format("; attr={}:{}", attr.name(), attr.type());
    if (attr.has_default_value()) text += ",default=" + SummarizeAttrValue(attr.default_value());
    if (attr.has_minimum()) text += Format(",min={}", attr.minimum());
    if (attr.has_allowed_values()) text += ",allowed=" + SummarizeAttrValue(attr.allowed_values());
  }
  if (op_def.is_commutative()) text += "; is_commutative=true";
  if (op_def.is_aggregate()) text += "; is_aggregate=true";
  if (op_def.is_stateful()) text += "; is_stateful=true";
  if (op_def.allows_uninitialized_input()) text += "; allows_uninitialized_input=true";
  return text + ">";
}

std::string SummarizeGraphDef(const GraphDef& def) {
  // ShortDebugString adds a marker of its own from protobuf 30 on.
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string versions;
  Require(printer.PrintToString(def.versions(), &versions), "cannot print the graph's versions");
  std::string text = "versions = " + versions.substr(0, versions.find_last_not_of(' ') + 1) + ";\n";
  for (const NodeDef& node : def.node()) text += SummarizeNodeDef(node) + ";\n";
  return text;
}

std::string Node::DebugString() const {
  const std::string start = Format("{{name:'{}' id:{}", name(), id());
  if (!IsOp()) return start + (IsSource() ? " source}" : " sink}");
  return Format("{} op device:{{requested: '{}', assigned: '{}'}} def:{{{}}}}}", start, requested_device(),
                assigned_device_name(), SummarizeNodeDef(def()));
}

std::string Edge::DebugString() const {
  return Format("[id={} {}:{} -> {}:{}]", id(), src()->name(), src_output(), dst()->name(), dst_input());
}

}  // namespace tensorflow
