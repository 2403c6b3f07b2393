#pragma once

// Attributes as shape rules, kernels and the compiler see them: decoded, and free of protobuf.

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "runnel/tensor.h"

namespace runnel {

class Attrs;

// A function with the attributes to instantiate it with.
struct FunctionAttr {
  std::string name;
  std::shared_ptr<const Attrs> attrs;  // May be null.
};

// One immutable value or list of values. Cheap to copy.
class Attr {
 public:
  // kNone is an empty list, which serves as a list of any kind. kOpaque belongs to ops that the compiler makes.
  enum class Kind : uint8_t { kNone, kInt, kFloat, kBool, kType, kString, kShape, kTensor, kFunction, kOpaque };

  Attr() = default;
  template <std::integral T>
  Attr(T value) : kind_(std::same_as<T, bool> ? Kind::kBool : Kind::kInt), is_list_(false), number_(value) {}
  Attr(DataType type) : kind_(Kind::kType), is_list_(false), number_(type) {}
  Attr(double value);
  Attr(const char* text);
  Attr(std::string text);
  Attr(const PartialTensorShape& shape);
  Attr(const Tensor& tensor);
  Attr(FunctionAttr function);
  Attr(std::vector<int64_t> list);
  Attr(const Dims& list);
  Attr(std::vector<float> list);
  Attr(const std::vector<bool>& list);
  Attr(std::vector<DataType> list);
  Attr(std::vector<std::string> list);
  Attr(std::vector<PartialTensorShape> list);
  Attr(std::vector<Tensor> list);
  Attr(std::vector<FunctionAttr> list);
  // Any object. Reading it as another type fails.
  template <class T>
  static Attr Opaque(T object) {
    return OfObject(std::make_shared<const T>(std::move(object)), typeid(T));
  }

  Kind kind() const { return kind_; }
  bool is_list() const { return is_list_; }

 private:
  friend class Attrs;
  template <class T>
  Attr(Kind kind, bool is_list, std::vector<T> values);
  static Attr OfObject(std::shared_ptr<const void> object, const std::type_info& type);

  Kind kind_ = Kind::kNone;
  bool is_list_ = true;
  int64_t number_ = 0;                  // A lone int, bool, type, the bits of a float, or an object's type_info.
  std::shared_ptr<const void> values_;  // Anything else, as a std::vector; bools as ints.
};

// The attributes of one node, defaults included. A getter fails with INVALID_ARGUMENT when the attribute is missing or
// of another kind. What it returns lives as long as the attribute.
class Attrs {
 public:
  using Entry = std::pair<std::string, Attr>;

  Attrs();
  Attrs(std::initializer_list<Entry> entries);
  Attrs(const Attrs& other);
  Attrs(Attrs&& other) noexcept;
  Attrs& operator=(const Attrs& other);
  Attrs& operator=(Attrs&& other) noexcept;
  ~Attrs();

  void Set(std::string_view name, Attr value);
  const Attr* Find(std::string_view name) const;
  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  // Sorted by name.
  const std::vector<Entry>& entries() const { return entries_; }

  int64_t Int(std::string_view name) const;
  float Float(std::string_view name) const;
  bool Bool(std::string_view name) const;
  DataType Type(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  const PartialTensorShape& Shape(std::string_view name) const;
  const Tensor& TensorValue(std::string_view name) const;
  const FunctionAttr& Function(std::string_view name) const;
  template <class T>
  const T& Opaque(std::string_view name) const {
    return *static_cast<const T*>(Object(name, typeid(T)));
  }

  const std::vector<int64_t>& Ints(std::string_view name) const;
  const std::vector<float>& Floats(std::string_view name) const;
  const std::vector<int64_t>& Bools(std::string_view name) const;
  const std::vector<DataType>& Types(std::string_view name) const;
  const std::vector<std::string>& Strings(std::string_view name) const;
  const std::vector<PartialTensorShape>& Shapes(std::string_view name) const;
  const std::vector<Tensor>& Tensors(std::string_view name) const;
  const std::vector<FunctionAttr>& Functions(std::string_view name) const;

  // For kernels that serve several ops, not all of which have the attribute.
  int64_t IntOr(std::string_view name, int64_t fallback) const { return Has(name) ? Int(name) : fallback; }
  float FloatOr(std::string_view name, float fallback) const { return Has(name) ? Float(name) : fallback; }
  bool BoolOr(std::string_view name, bool fallback) const { return Has(name) ? Bool(name) : fallback; }
  std::string_view StringOr(std::string_view name, std::string_view fallback) const {
    return Has(name) ? String(name) : fallback;
  }

  // A copy with only the named attributes, of those that are present.
  Attrs Only(std::initializer_list<std::string_view> names) const;

  // Appends bytes that are the same only for equal attributes.
  void AppendKey(std::string& key) const;

 private:
  const Attr& Get(std::string_view name, Attr::Kind kind, bool is_list) const;
  const void* Object(std::string_view name, const std::type_info& type) const;
  template <class T>
  const std::vector<T>& Values(std::string_view name, Attr::Kind kind, bool is_list) const;

  std::vector<Entry> entries_;
};

// Appends bytes that are the same only for tensors with equal contents. Large tensors go by their buffer's serial.
void AppendTensorKey(const Tensor& tensor, std::string& key);

}  // namespace runnel
