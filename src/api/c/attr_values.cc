#include "api/c/attr_values.h"

#include <algorithm>
#include <array>

namespace runnel::capi {

DataType CheckedType(TF_DataType type) {
  const DataType base = BaseType(FromC(type));
  Require(base > DT_INVALID && base <= DT_UINT4, "{} is not a data type", static_cast<int>(type));
  return FromC(type);
}

Attr TypeList(const TF_DataType* values, int count) {
  std::vector<DataType> types;
  for (const TF_DataType type : Array(values, count, "types")) types.push_back(CheckedType(type));
  return types;
}

Attr StringList(const void* const* values, const size_t* lengths, int count) {
  Array(values, count, "strings");
  std::vector<std::string> strings;
  for (const size_t length : Array(lengths, count, "lengths")) {
    strings.emplace_back(Bytes(values[strings.size()], length, "a string"));
  }
  return strings;
}

Attr ShapeList(const int64_t* const* dims, const int* ranks, int count) {
  std::vector<PartialTensorShape> shapes;
  for (const int rank : Array(ranks, count, "shapes")) {
    shapes.push_back(ShapeOf(dims != nullptr ? dims[shapes.size()] : nullptr, rank));
  }
  return shapes;
}

TF_AttrType AttrTypeOf(std::string_view spelled) {
  // In the order of TF_AttrType.
  constexpr std::array<std::string_view, 9> kNames = {"string", "int",    "float",       "bool", "type",
                                                      "shape",  "tensor", "placeholder", "func"};
  const std::string_view element = spelled.starts_with("list(") ? spelled.substr(5, spelled.size() - 6) : spelled;
  const auto* found = std::ranges::find(kNames, element);
  Require(found != kNames.end(), "'{}' is not a type of attribute", spelled);
  return static_cast<TF_AttrType>(found - kNames.begin());
}

}  // namespace runnel::capi
