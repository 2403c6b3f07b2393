#include "formats/crc32c.h"

#include <isa-l/crc.h>

#include <climits>

namespace runnel {
namespace {

// ISA-L cannot join two sums. That takes polynomials over GF(2) modulo Castagnoli's, here with x^0 in the top bit.
constexpr uint32_t kOne = 0x80000000U;

constexpr uint32_t TimesX(uint32_t a) { return (a >> 1) ^ ((a & 1) * 0x82f63b78U); }

constexpr uint32_t Multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = TimesX(b)) product ^= (a >> 31) * b;
  return product;
}

// What appending this many zero bytes multiplies a remainder by.
constexpr uint32_t ShiftFactor(uint64_t bytes) {
  uint32_t factor = kOne;
  for (uint32_t power = kOne >> 8; bytes != 0; bytes >>= 1, power = Multiply(power, power)) {
    if ((bytes & 1) != 0) factor = Multiply(factor, power);
  }
  return factor;
}

}  // namespace

uint32_t Crc32c(std::string_view bytes, uint32_t before) {
  uint32_t state = ~before;
  while (!bytes.empty()) {
    // ISA-L counts bytes in an int, and only reads them.
    const std::string_view piece = bytes.substr(0, INT_MAX / 2);
    state =
        crc32_iscsi(reinterpret_cast<uint8_t*>(const_cast<char*>(piece.data())), static_cast<int>(piece.size()), state);
    bytes.remove_prefix(piece.size());
  }
  return ~state;
}

uint32_t JoinCrc32c(uint32_t first, uint32_t second, uint64_t second_bytes) {
  return first == 0 ? second : Multiply(first, ShiftFactor(second_bytes)) ^ second;
}

}  // namespace runnel
