#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/error.h"

namespace runnel {

// Walks the fields of a serialized protocol buffer in place, where building messages would cost more than the rest of
// a request. Malformed input is INVALID_ARGUMENT.
class WireReader {
 public:
  enum class Type : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kGroupStart = 3, kGroupEnd = 4, kFixed32 = 5 };

  explicit WireReader(std::string_view message) : at_(message.data()), end_(at_ + message.size()) {}

  bool done() const { return at_ == end_; }

  // Moves to the next field, if there is one. Groups are passed over.
  bool Next() {
    int64_t depth = 0;
    while (!done()) {
      ReadField();
      if (type_ == Type::kGroupStart) {
        ++depth;
      } else if (type_ == Type::kGroupEnd) {
        Expect(--depth >= 0);
      } else if (depth == 0) {
        return true;
      }
    }
    Expect(depth == 0);
    return false;
  }

  // Moves to the next string or message with this number.
  bool NextBytes(uint64_t number) {
    while (Next()) {
      if (number_ == number && type_ == Type::kBytes) return true;
    }
    return false;
  }

  uint64_t number() const { return number_; }
  Type type() const { return type_; }
  // The field's contents, which for a number are its encoding, just as a packed list of one would hold it.
  std::string_view bytes() const { return bytes_; }

  // For packed lists.
  uint64_t ReadVarint() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      Expect(at_ != end_ && shift < 64);
      const auto byte = static_cast<uint8_t>(*at_++);
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
  }

  static void Expect(bool well_formed) { Require(well_formed, "the protocol buffer is malformed"); }

 private:
  void ReadField() {
    const uint64_t tag = ReadVarint();
    number_ = tag >> 3;
    type_ = static_cast<Type>(tag & 7);
    Expect(number_ != 0 && type_ <= Type::kFixed32);
    if (type_ == Type::kVarint) {
      const char* start = at_;
      ReadVarint();
      bytes_ = {start, at_};
      return;
    }
    const uint64_t size = type_ == Type::kBytes     ? ReadVarint()
                          : type_ == Type::kFixed32 ? 4
                          : type_ == Type::kFixed64 ? 8
                                                    : 0;
    Expect(size <= static_cast<uint64_t>(end_ - at_));
    bytes_ = {at_, size};
    at_ += size;
  }

  const char* at_;
  const char* end_;
  uint64_t number_ = 0;
  Type type_ = Type::kVarint;
  std::string_view bytes_;
};

}  // namespace runnel
