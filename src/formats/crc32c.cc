#include "formats/crc32c.h"

#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <nmmintrin.h>
#endif

namespace runnel {
namespace {

// Polynomials over GF(2) modulo Castagnoli's, with x^0 in the top bit.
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

constexpr auto kByteTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) table[byte] = Multiply(kOne >> 8, byte);
  return table;
}();

#if defined(__x86_64__)
uint64_t WordAt(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

[[gnu::target("sse4.2")]] uint32_t HardwareCrc32c(std::string_view bytes, uint32_t before) {
  // The instruction takes three cycles but can start in each, so three lanes run side by side. They are long enough to
  // hide the multiplications that join them.
  constexpr size_t kLane = 8192;
  constexpr uint32_t kLaneFactor = ShiftFactor(kLane);
  uint64_t state = ~before;
  for (; bytes.size() >= 3 * kLane; bytes.remove_prefix(3 * kLane)) {
    uint64_t second = 0;
    uint64_t third = 0;
    for (const char* at = bytes.data(); at < bytes.data() + kLane; at += 8) {
      state = _mm_crc32_u64(state, WordAt(at));
      second = _mm_crc32_u64(second, WordAt(at + kLane));
      third = _mm_crc32_u64(third, WordAt(at + 2 * kLane));
    }
    state = Multiply(kLaneFactor, Multiply(kLaneFactor, state) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) state = _mm_crc32_u64(state, WordAt(bytes.data()));
  return PortableCrc32c(bytes, ~static_cast<uint32_t>(state));
}
#endif

}  // namespace

uint32_t PortableCrc32c(std::string_view bytes, uint32_t before) {
  uint32_t state = ~before;
  for (const char byte : bytes) state = (state >> 8) ^ kByteTable[(state ^ static_cast<uint8_t>(byte)) & 0xff];
  return ~state;
}

uint32_t Crc32c(std::string_view bytes, uint32_t before) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.2")) return HardwareCrc32c(bytes, before);
#endif
  return PortableCrc32c(bytes, before);
}

uint32_t JoinCrc32c(uint32_t first, uint32_t second, uint64_t second_bytes) {
  return first == 0 ? second : Multiply(first, ShiftFactor(second_bytes)) ^ second;
}

}  // namespace runnel
