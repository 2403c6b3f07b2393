#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace runnel::stablehlo {

// Reads the numbers of MLIR's bytecode from borrowed bytes, and throws at their end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes = {}) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view Bytes(uint64_t count) {
    Require(count <= rest_.size(), "the bytecode is cut short or damaged");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  uint8_t Byte() { return static_cast<uint8_t>(Bytes(1)[0]); }

  // The trailing zeros of the first byte count the bytes that follow.
  uint64_t Number() {
    const uint8_t first = Byte();
    const int more = std::countr_zero(first);
    uint64_t high = 0;
    for (int i = 0; i < more; ++i) high |= uint64_t{Byte()} << (8 * i);
    return more == 8 ? high : (high << 8 | first) >> (more + 1);
  }
  int64_t Signed() {
    const uint64_t zigzag = Number();
    return static_cast<int64_t>(zigzag >> 1 ^ -(zigzag & 1));
  }
  // A number with a flag in its lowest bit.
  uint64_t Flagged(bool& flag) {
    const uint64_t both = Number();
    flag = (both & 1) != 0;
    return both >> 1;
  }
  // The length of a list, each of whose items takes a byte or more.
  uint64_t Count() {
    const uint64_t count = Number();
    Require(count <= rest_.size(), "the bytecode is cut short or damaged");
    return count;
  }
  std::string_view Blob() { return Bytes(Number()); }

 private:
  std::string_view rest_;
};

template <class List>
auto& Entry(List& list, uint64_t index) {
  Require(index < list.size(), "the bytecode refers to entry {} of a table of {}", index, list.size());
  return list[index];
}

}  // namespace runnel::stablehlo
