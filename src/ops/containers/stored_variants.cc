// How lists and numbers are stored in a variant, and the numbers themselves, which only a constant can make.

#include "ops/containers/stored_variants.h"

#include <google/protobuf/io/coded_stream.h>

#include <cstring>

#include "formats/proto_io.h"
#include "graph/stored_variant.h"
#include "ops/containers/tensor_list.h"
#include "runnel/proto/tensor_shape.pb.h"

namespace runnel {
namespace {

namespace io = google::protobuf::io;

void AppendVarint(std::string& bytes, int64_t number) {
  uint8_t digits[10];
  bytes.append(digits, io::CodedOutputStream::WriteVarint64ToArray(number, digits));
}

// The tensors are the items that are set. The metadata has varints (how many are not, their places, the type, the
// largest size) and then the items' shape.
StoredVariant EncodeList(const VariantValue& value) {
  const auto& list = static_cast<const TensorList&>(value);
  StoredVariant stored;
  std::string unset;
  for (int64_t i = 0; i < list.size(); ++i)
    TensorList::IsSet(list.items[i]) ? stored.tensors.push_back(list.items[i]) : AppendVarint(unset, i);
  AppendVarint(stored.metadata, list.size() - std::ssize(stored.tensors));
  stored.metadata += unset;
  AppendVarint(stored.metadata, list.element_dtype);
  AppendVarint(stored.metadata, list.max_size);
  stored.metadata += Serialize(list.element_shape.AsProto());
  return stored;
}

std::shared_ptr<VariantValue> DecodeList(StoredVariant stored) {
  constexpr const char* kDamaged = "the serialized tensor list is damaged";
  const std::string_view metadata = stored.metadata;
  io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(metadata.data()), static_cast<int>(metadata.size()));
  const auto next = [&] {
    uint64_t number = 0;
    Require(stream.ReadVarint64(&number), kDamaged);
    return number;
  };
  std::vector<Tensor> items;
  auto set = stored.tensors.begin();
  for (uint64_t unset = next(); unset > 0; --unset) {
    const uint64_t place = next();
    while (items.size() < place && set != stored.tensors.end()) items.push_back(std::move(*set++));
    Require(items.size() == place, kDamaged);
    items.emplace_back(DT_INVALID);
  }
  items.insert(items.end(), set, stored.tensors.end());
  const uint64_t type = next(), max_size = next();
  TensorShapeProto shape;
  Require(type <= DT_UINT4 && ParseBinaryProto(metadata.substr(stream.CurrentPosition()), shape), kDamaged);

  auto list = std::make_shared<TensorList>(static_cast<DataType>(type), PartialTensorShape(shape));
  for (const Tensor& item : items) {
    Require(!TensorList::IsSet(item) ||
                (item.dtype() == list->element_dtype && list->element_shape.IsCompatibleWith(item.shape())),
            "a serialized list of {} {} has an item of {} {}", list->element_dtype, list->element_shape, item.dtype(),
            item.shape());
  }
  list->max_size = std::max<int64_t>(static_cast<int64_t>(max_size), -1);
  list->items = ListItems(std::move(items));
  return list;
}

const VariantCodec kListCodec("tensorflow::TensorList", EncodeList, DecodeList);

struct Printable : VariantValue {
  virtual std::string Text() const = 0;
};

template <class T>
struct Number final : Printable {
  static constexpr std::string_view kName = std::is_integral_v<T> ? "int" : sizeof(T) == 4 ? "float" : "double";

  explicit Number(T number) : value(number) {}
  std::string_view TypeName() const override { return kName; }
  std::string Text() const override {
    return std::is_integral_v<T> ? Format("{}", value) : Format("{:g}", static_cast<double>(value));
  }
  std::shared_ptr<VariantValue> ZerosLike() const override { return std::make_shared<Number>(0); }
  std::shared_ptr<VariantValue> Add(const VariantValue& other) const override {
    const auto* addend = dynamic_cast<const Number*>(&other);
    if (addend == nullptr) Reject("cannot add a variant of type {} to one of type {}", other.TypeName(), kName);
    // Integers wrap around.
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, T>;
    return std::make_shared<Number>(static_cast<T>(Wide{value} + addend->value));
  }

  static StoredVariant Encode(const VariantValue& number) {
    return {{reinterpret_cast<const char*>(&static_cast<const Number&>(number).value), sizeof(T)}};
  }
  static std::shared_ptr<VariantValue> Decode(StoredVariant stored) {
    Require(stored.metadata.size() == sizeof(T), "a variant of type {} cannot have {} bytes", kName,
            stored.metadata.size());
    auto number = std::make_shared<Number>(0);
    std::memcpy(&number->value, stored.metadata.data(), sizeof(T));
    return number;
  }
  static VariantCodec Codec() { return {kName, Encode, Decode}; }

  T value;
};

const VariantCodec kNumberCodecs[] = {Number<int32_t>::Codec(), Number<float>::Codec(), Number<double>::Codec()};

}  // namespace

std::string DescribeVariant(const Variant& variant) {
  const VariantValue* value = variant.value.get();
  if (value == nullptr) return "Variant<type:  value: [empty]>";
  if (const auto* number = dynamic_cast<const Printable*>(value))
    return Format("Variant<type: {} value: {}>", value->TypeName(), number->Text());
  const bool is_list = dynamic_cast<const TensorList*>(value) != nullptr;
  return Format("Variant<type: {} value: {}>", value->TypeName(), is_list ? "TensorList" : "?");
}

}  // namespace runnel
