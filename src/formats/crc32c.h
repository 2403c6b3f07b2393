#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace runnel {

// The CRC-32C of some bytes followed by `bytes`, given that of the former.
uint32_t Crc32c(std::string_view bytes, uint32_t before = 0);
// The CRC of two pieces in a row, so that pieces can be summed on different threads.
uint32_t JoinCrc32c(uint32_t first, uint32_t second, uint64_t second_bytes);

// A CRC as files store it.
constexpr uint32_t MaskCrc(uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8U; }

}  // namespace runnel
