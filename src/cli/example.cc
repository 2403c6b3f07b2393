#include "cli/example.h"

namespace runnel::cli {
namespace {

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes += static_cast<char>(value);
}

std::string Feature(const Tensor& values) {
  std::string list;
  if (values.dtype() == DT_FLOAT) return BytesField(2, BytesField(1, values.tensor_data()));
  if (values.dtype() == DT_STRING) {
    for (const tstring& text : values.values<tstring>()) list += BytesField(1, text);
    return BytesField(1, list);
  }
  for (const int64_t number : values.values<int64_t>()) list += Varint(number);
  return BytesField(3, BytesField(1, list));
}

}  // namespace

std::string NumberField(int number, uint64_t value) { return Varint(number << 3) + Varint(value); }

std::string BytesField(int number, std::string_view bytes) {
  return (Varint(number << 3 | 2) + Varint(bytes.size())).append(bytes);
}

std::string FeatureEntry(std::string_view name, const Tensor& values) {
  return BytesField(1, BytesField(1, name) + BytesField(2, Feature(values)));
}

std::string ExampleOf(std::string_view entries) { return BytesField(1, entries); }

}  // namespace runnel::cli
