#include "graph/attr_conversion.h"

#include "base/error.h"
#include "graph/tensor_proto.h"
#include "runnel/node_def_util.h"

namespace runnel {
namespace {

FunctionAttr FunctionFromProto(const NameAttrList& proto, const Attrs* bindings) {
  if (proto.attr().empty()) return {proto.name(), nullptr};
  auto attrs = std::make_shared<Attrs>();
  for (const auto& [name, value] : proto.attr()) attrs->Set(name, AttrFromProto(value, bindings));
  return {proto.name(), std::move(attrs)};
}

NameAttrList FunctionToProto(const FunctionAttr& function) {
  NameAttrList proto;
  proto.set_name(function.name);
  if (function.attrs == nullptr) return proto;
  for (const auto& [name, value] : function.attrs->entries()) AttrToProto(value, &(*proto.mutable_attr())[name]);
  return proto;
}

template <class Range, class Convert>
auto Converted(const Range& range, Convert convert) {
  std::vector<decltype(convert(*range.begin()))> values;
  values.reserve(range.size());
  for (const auto& value : range) values.push_back(convert(value));
  return values;
}

Attr ListFromProto(const AttrValue::ListValue& list, const Attrs* bindings) {
  if (list.i_size() > 0) return std::vector<int64_t>(list.i().begin(), list.i().end());
  if (list.f_size() > 0) return std::vector<float>(list.f().begin(), list.f().end());
  if (list.b_size() > 0) return std::vector<bool>(list.b().begin(), list.b().end());
  if (list.s_size() > 0) return std::vector<std::string>(list.s().begin(), list.s().end());
  if (list.shape_size() > 0) return std::vector<PartialTensorShape>(list.shape().begin(), list.shape().end());
  if (list.type_size() > 0) return Converted(list.type(), [](int type) { return static_cast<DataType>(type); });
  if (list.tensor_size() > 0) return Converted(list.tensor(), TensorFromProto);
  if (list.func_size() == 0) return {};
  return Converted(list.func(), [&](const NameAttrList& proto) { return FunctionFromProto(proto, bindings); });
}

bool IsAnnotation(std::string_view name) {
  return name == "_output_shapes" || name == "_input_shapes" || name.starts_with("_handle_") ||
         name == kColocationAttrName || name == "config" || name == "config_proto";
}

}  // namespace

Attr AttrFromProto(const AttrValue& value, const Attrs* bindings) {
  switch (value.value_case()) {
    case AttrValue::kS:
      return value.s();
    case AttrValue::kI:
      return value.i();
    case AttrValue::kF:
      return value.f();
    case AttrValue::kB:
      return value.b();
    case AttrValue::kType:
      return value.type();
    case AttrValue::kShape:
      return PartialTensorShape(value.shape());
    case AttrValue::kTensor:
      return TensorFromProto(value.tensor());
    case AttrValue::kFunc:
      return FunctionFromProto(value.func(), bindings);
    case AttrValue::kPlaceholder: {
      const Attr* bound = bindings != nullptr ? bindings->Find(value.placeholder()) : nullptr;
      Require(bound != nullptr, "the caller gives no value for ${}", value.placeholder());
      return *bound;
    }
    default:
      return ListFromProto(value.list(), bindings);
  }
}

void AttrToProto(const Attr& attr, AttrValue* value) {
  const Attrs holder = {{"", attr}};
  const auto set = [&](auto one, auto many) {
    attr.is_list() ? SetAttrValue((holder.*many)(""), value) : SetAttrValue((holder.*one)(""), value);
  };
  switch (attr.kind()) {
    case Attr::Kind::kNone:
      return value->mutable_list()->Clear();
    case Attr::Kind::kInt:
      return set(&Attrs::Int, &Attrs::Ints);
    case Attr::Kind::kFloat:
      return set(&Attrs::Float, &Attrs::Floats);
    case Attr::Kind::kType:
      return set(&Attrs::Type, &Attrs::Types);
    case Attr::Kind::kString:
      return set(&Attrs::String, &Attrs::Strings);
    case Attr::Kind::kShape:
      return set(&Attrs::Shape, &Attrs::Shapes);
    case Attr::Kind::kTensor:
      return set(&Attrs::TensorValue, &Attrs::Tensors);
    case Attr::Kind::kBool:
      if (!attr.is_list()) return value->set_b(holder.Bool(""));
      return SetAttrValue(std::vector<bool>(holder.Bools("").begin(), holder.Bools("").end()), value);
    case Attr::Kind::kFunction:
      if (!attr.is_list()) return SetAttrValue(FunctionToProto(holder.Function("")), value);
      return SetAttrValue(Converted(holder.Functions(""), FunctionToProto), value);
    case Attr::Kind::kOpaque:
      Fail(StatusCode::kInternal, "an attribute that the compiler made cannot be written");
  }
}

Attrs DecodeAttrs(const NodeDef& node, const OpDef& op_def, const Attrs* bindings) {
  // In order, each is set at the end of those before it.
  std::vector<std::pair<std::string_view, const AttrValue*>> values;
  values.reserve(node.attr().size());
  for (const auto& [name, value] : node.attr()) values.emplace_back(name, &value);
  for (const OpDef::AttrDef& attr : op_def.attr()) {
    if (attr.has_default_value() && !node.attr().contains(attr.name()))
      values.emplace_back(attr.name(), &attr.default_value());
  }
  std::sort(values.begin(), values.end());
  Attrs attrs;
  for (const auto& [name, value] : values) {
    try {
      if (!IsAnnotation(name)) attrs.Set(name, AttrFromProto(*value, bindings));
    } catch (...) {
      RethrowWithContext(Format("attribute '{}'", name));
    }
  }
  return attrs;
}

void ArgTypes(const OpDef::ArgDef& arg, const Attrs& attrs, std::vector<DataType>& append_to) {
  const size_t start = append_to.size();
  if (!arg.type_list_attr().empty()) {
    const std::vector<DataType>& types = attrs.Types(arg.type_list_attr());
    append_to.insert(append_to.end(), types.begin(), types.end());
  } else if (const int64_t length = arg.number_attr().empty() ? 1 : attrs.Int(arg.number_attr()); length != 0) {
    Require(length > 0 && length <= kMaxListLength, "the attribute '{}' must be between 0 and {}, but is {}",
            arg.number_attr(), kMaxListLength, length);
    append_to.insert(append_to.end(), length, arg.type_attr().empty() ? arg.type() : attrs.Type(arg.type_attr()));
  }
  if (!arg.is_ref()) return;
  for (size_t i = start; i < append_to.size(); ++i) append_to[i] = MakeRefType(append_to[i]);
}

void ValidateAttrs(const OpDef& op_def, const Attrs& attrs) {
  AttrValue value;
  for (const OpDef::AttrDef& declared : op_def.attr()) {
    if (IsAnnotation(declared.name())) continue;
    const Attr* attr = attrs.Find(declared.name());
    Require(attr != nullptr, "the attribute '{}' is missing", declared.name());
    if (attr->kind() == Attr::Kind::kTensor && !attr->is_list()) {
      value.mutable_tensor();  // Only its kind counts.
    } else {
      AttrToProto(*attr, &value);
    }
    ThrowIfError(ValidateAttrValue(value, declared));
  }
}

}  // namespace runnel
