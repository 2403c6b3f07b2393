#include "base/attrs.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/tensor_util.h"

namespace runnel {
namespace {

using Kind = Attr::Kind;

template <class T>
void AppendBytes(const T& value, std::string& key) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void AppendItem(std::string_view text, std::string& key) {
  AppendBytes(text.size(), key);
  key += text;
}
void AppendItem(const std::string& text, std::string& key) { AppendItem(std::string_view(text), key); }
void AppendItem(const PartialTensorShape& shape, std::string& key) {
  AppendBytes(shape.rank(), key);
  for (const int64_t dim : shape.dim_sizes()) AppendBytes(dim, key);
}
void AppendItem(const Tensor& tensor, std::string& key) { AppendTensorKey(tensor, key); }
void AppendItem(const FunctionAttr& function, std::string& key) {
  AppendItem(function.name, key);
  (function.attrs != nullptr ? *function.attrs : Attrs()).AppendKey(key);
}
template <class T>
  requires std::is_scalar_v<T>
void AppendItem(T number, std::string& key) {
  AppendBytes(number, key);
}

template <class T>
void AppendList(const void* values, std::string& key) {
  const auto& list = *static_cast<const std::vector<T>*>(values);
  AppendBytes(list.size(), key);
  for (const T& item : list) AppendItem(item, key);
}

std::string Describe(Kind kind, bool is_list) {
  static constexpr std::array kNames = {"nothing", "int",   "float",  "bool", "type",
                                        "string",  "shape", "tensor", "func", "object"};
  return Format(is_list ? "list({})" : "{}", kNames[static_cast<int>(kind)]);
}

}  // namespace

template <class T>
Attr::Attr(Kind kind, bool is_list, std::vector<T> values)
    : kind_(values.empty() ? Kind::kNone : kind),
      is_list_(is_list),
      values_(values.empty() ? nullptr : std::make_shared<const std::vector<T>>(std::move(values))) {}

Attr::Attr(double value)
    : kind_(Kind::kFloat), is_list_(false), number_(std::bit_cast<int32_t>(static_cast<float>(value))) {}
Attr::Attr(const char* text) : Attr(std::string(text)) {}
Attr::Attr(std::string text) : Attr(Kind::kString, false, std::vector<std::string>{std::move(text)}) {}
Attr::Attr(const PartialTensorShape& shape) : Attr(Kind::kShape, false, std::vector<PartialTensorShape>(1, shape)) {}
Attr::Attr(const Tensor& tensor) : Attr(Kind::kTensor, false, std::vector<Tensor>(1, tensor)) {}
Attr::Attr(FunctionAttr function) : Attr(Kind::kFunction, false, std::vector<FunctionAttr>{std::move(function)}) {}
Attr::Attr(std::vector<int64_t> list) : Attr(Kind::kInt, true, std::move(list)) {}
Attr::Attr(const Dims& list) : Attr(std::vector<int64_t>(list.begin(), list.end())) {}
Attr::Attr(std::vector<float> list) : Attr(Kind::kFloat, true, std::move(list)) {}
Attr::Attr(const std::vector<bool>& list) : Attr(Kind::kBool, true, std::vector<int64_t>(list.begin(), list.end())) {}
Attr::Attr(std::vector<DataType> list) : Attr(Kind::kType, true, std::move(list)) {}
Attr::Attr(std::vector<std::string> list) : Attr(Kind::kString, true, std::move(list)) {}
Attr::Attr(std::vector<PartialTensorShape> list) : Attr(Kind::kShape, true, std::move(list)) {}
Attr::Attr(std::vector<Tensor> list) : Attr(Kind::kTensor, true, std::move(list)) {}
Attr::Attr(std::vector<FunctionAttr> list) : Attr(Kind::kFunction, true, std::move(list)) {}

Attr Attr::OfObject(std::shared_ptr<const void> object, const std::type_info& type) {
  Attr attr;
  attr.kind_ = Kind::kOpaque;
  attr.is_list_ = false;
  attr.number_ = reinterpret_cast<intptr_t>(&type);
  attr.values_ = std::move(object);
  return attr;
}

Attrs::Attrs() = default;
Attrs::Attrs(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) Set(name, value);
}
Attrs::Attrs(const Attrs& other) = default;
Attrs::Attrs(Attrs&& other) noexcept = default;
Attrs& Attrs::operator=(const Attrs& other) = default;
Attrs& Attrs::operator=(Attrs&& other) noexcept = default;
Attrs::~Attrs() = default;

void Attrs::Set(std::string_view name, Attr value) {
  const auto at =
      std::partition_point(entries_.begin(), entries_.end(), [&](const Entry& e) { return e.first < name; });
  if (at != entries_.end() && at->first == name) {
    at->second = std::move(value);
  } else {
    entries_.emplace(at, name, std::move(value));
  }
}

const Attr* Attrs::Find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

const Attr& Attrs::Get(std::string_view name, Kind kind, bool is_list) const {
  const Attr* attr = Find(name);
  Require(attr != nullptr, "the attribute '{}' is missing", name);
  if (attr->is_list_ != is_list || (attr->kind_ != kind && attr->kind_ != Kind::kNone)) {
    Reject("the attribute '{}' is {}, not {}", name, Describe(attr->kind_, attr->is_list_), Describe(kind, is_list));
  }
  return *attr;
}

template <class T>
const std::vector<T>& Attrs::Values(std::string_view name, Kind kind, bool is_list) const {
  static const std::vector<T> none;
  const void* values = Get(name, kind, is_list).values_.get();
  return values != nullptr ? *static_cast<const std::vector<T>*>(values) : none;
}

int64_t Attrs::Int(std::string_view name) const { return Get(name, Kind::kInt, false).number_; }
float Attrs::Float(std::string_view name) const {
  return std::bit_cast<float>(static_cast<int32_t>(Get(name, Kind::kFloat, false).number_));
}
bool Attrs::Bool(std::string_view name) const { return Get(name, Kind::kBool, false).number_ != 0; }
DataType Attrs::Type(std::string_view name) const {
  return static_cast<DataType>(Get(name, Kind::kType, false).number_);
}
const std::string& Attrs::String(std::string_view name) const {
  return Values<std::string>(name, Kind::kString, false)[0];
}
const PartialTensorShape& Attrs::Shape(std::string_view name) const {
  return Values<PartialTensorShape>(name, Kind::kShape, false)[0];
}
const Tensor& Attrs::TensorValue(std::string_view name) const { return Values<Tensor>(name, Kind::kTensor, false)[0]; }
const FunctionAttr& Attrs::Function(std::string_view name) const {
  return Values<FunctionAttr>(name, Kind::kFunction, false)[0];
}
const std::vector<int64_t>& Attrs::Ints(std::string_view name) const { return Values<int64_t>(name, Kind::kInt, true); }
const std::vector<float>& Attrs::Floats(std::string_view name) const { return Values<float>(name, Kind::kFloat, true); }
const std::vector<int64_t>& Attrs::Bools(std::string_view name) const {
  return Values<int64_t>(name, Kind::kBool, true);
}
const std::vector<DataType>& Attrs::Types(std::string_view name) const {
  return Values<DataType>(name, Kind::kType, true);
}
const std::vector<std::string>& Attrs::Strings(std::string_view name) const {
  return Values<std::string>(name, Kind::kString, true);
}
const std::vector<PartialTensorShape>& Attrs::Shapes(std::string_view name) const {
  return Values<PartialTensorShape>(name, Kind::kShape, true);
}
const std::vector<Tensor>& Attrs::Tensors(std::string_view name) const {
  return Values<Tensor>(name, Kind::kTensor, true);
}
const std::vector<FunctionAttr>& Attrs::Functions(std::string_view name) const {
  return Values<FunctionAttr>(name, Kind::kFunction, true);
}

const void* Attrs::Object(std::string_view name, const std::type_info& type) const {
  const Attr& attr = Get(name, Attr::Kind::kOpaque, false);
  if (*reinterpret_cast<const std::type_info*>(attr.number_) != type)
    Fail(StatusCode::kInternal, "the attribute '{}' holds an object of another type", name);
  return attr.values_.get();
}

Attrs Attrs::Only(std::initializer_list<std::string_view> names) const {
  Attrs chosen;
  for (const std::string_view name : names) {
    if (const Attr* attr = Find(name)) chosen.Set(name, *attr);
  }
  return chosen;
}

void Attrs::AppendKey(std::string& key) const {
  AppendBytes(entries_.size(), key);
  for (const auto& [name, attr] : entries_) {
    AppendItem(name, key);
    key += {static_cast<char>(attr.kind_), static_cast<char>(attr.is_list_)};
    const void* values = attr.values_.get();
    if (values == nullptr) {
      AppendBytes(attr.number_, key);
      continue;
    }
    switch (attr.kind_) {
      case Kind::kInt:
      case Kind::kBool:
        AppendList<int64_t>(values, key);
        break;
      case Kind::kFloat:
        AppendList<float>(values, key);
        break;
      case Kind::kType:
        AppendList<DataType>(values, key);
        break;
      case Kind::kString:
        AppendList<std::string>(values, key);
        break;
      case Kind::kShape:
        AppendList<PartialTensorShape>(values, key);
        break;
      case Kind::kTensor:
        AppendList<Tensor>(values, key);
        break;
      case Kind::kFunction:
        AppendList<FunctionAttr>(values, key);
        break;
      default:
        AppendBytes(values, key);
    }
  }
}

void AppendTensorKey(const Tensor& tensor, std::string& key) {
  constexpr size_t kSmallBytes = 256;
  AppendBytes(tensor.dtype(), key);
  AppendItem(tensor.shape(), key);
  const bool by_contents =
      tensor.buffer() == nullptr || (DataTypeCanUseMemcpy(tensor.dtype()) && ByteSize(tensor) <= kSmallBytes);
  key += static_cast<char>(by_contents);
  if (!by_contents) {
    AppendBytes(tensor.buffer()->serial(), key);
    AppendBytes(tensor.data(), key);
  } else if (tensor.dtype() == DT_STRING) {
    for (const tstring& text : tensor.values<tstring>()) AppendItem(text.view(), key);
  } else {
    key += tensor.tensor_data();
  }
}

}  // namespace runnel
