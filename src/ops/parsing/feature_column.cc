#include "ops/parsing/feature_column.h"

#include <algorithm>
#include <cstring>

#include "ops/parsing/wire_reader.h"

namespace runnel {

void FeatureColumn::Reset(DataType type) {
  type_ = type;
  splits_.assign(1, 0);
  longest_ = 0;
  floats_.clear();
  integers_.clear();
  strings_.clear();
}

bool FeatureColumn::AddRow(std::string_view feature) {
  // By the number of Feature's field.
  constexpr DataType kListTypes[] = {DT_INVALID, DT_STRING, DT_FLOAT, DT_INT64};
  bool has_list = false;
  for (WireReader field(feature); field.Next();) {
    if (field.number() >= std::size(kListTypes) || field.type() != WireReader::Type::kBytes) continue;
    const DataType type = kListTypes[field.number()];
    Require(type == type_, "it holds {}, but {} is expected", type, type_);
    AddList(field.bytes());
    has_list = true;
  }
  splits_.push_back(std::ssize(floats_) + std::ssize(integers_) + std::ssize(strings_));
  longest_ = std::max(longest_, length(rows() - 1));
  return has_list;
}

// Numbers may be packed or not.
void FeatureColumn::AddList(std::string_view list) {
  using Type = WireReader::Type;
  for (WireReader field(list); field.Next();) {
    if (field.number() != 1) continue;
    const std::string_view bytes = field.bytes();
    const Type unpacked = type_ == DT_FLOAT ? Type::kFixed32 : type_ == DT_INT64 ? Type::kVarint : Type::kBytes;
    WireReader::Expect(field.type() == Type::kBytes || field.type() == unpacked);
    if (type_ == DT_STRING) {
      strings_.push_back(bytes);
    } else if (type_ == DT_INT64) {
      for (WireReader packed(bytes); !packed.done();) integers_.push_back(static_cast<int64_t>(packed.ReadVarint()));
    } else if (!bytes.empty()) {
      WireReader::Expect(bytes.size() % sizeof(float) == 0);
      const size_t before = floats_.size();
      floats_.resize(before + bytes.size() / sizeof(float));
      std::memcpy(&floats_[before], bytes.data(), bytes.size());
    }
  }
}

void FeatureColumn::CopyRows(int64_t begin, int64_t end, Tensor& out, int64_t offset) const {
  const int64_t first = splits_[begin];
  const int64_t count = splits_[end] - first;
  if (type_ == DT_FLOAT) {
    std::copy_n(floats_.begin() + first, count, out.base<float>() + offset);
  } else if (type_ == DT_INT64) {
    std::copy_n(integers_.begin() + first, count, out.base<int64_t>() + offset);
  } else {
    std::copy_n(strings_.begin() + first, count, out.base<tstring>() + offset);
  }
}

}  // namespace runnel
