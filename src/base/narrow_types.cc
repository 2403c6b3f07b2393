#include "base/narrow_types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/tensor_util.h"

namespace runnel {
namespace {

constexpr uint8_t kSign = 0x80;

struct Float8Format {
  int fraction_bits;
  int bias;
  uint8_t largest;  // The code of the largest finite number.
  uint8_t nan;      // Where that is kSign, zero has no sign.
  bool has_infinity = false;

  float Decode(uint8_t code) const {
    const int magnitude = code & ~kSign;
    const int exponent = magnitude >> fraction_bits;
    const int fraction = magnitude & ((1 << fraction_bits) - 1);
    float value = std::ldexp(static_cast<float>(exponent > 0 ? fraction + (1 << fraction_bits) : fraction),
                             std::max(exponent, 1) - bias - fraction_bits);
    if (magnitude > largest || code == nan) value = std::numeric_limits<float>::quiet_NaN();
    if (has_infinity && magnitude == largest + 1) value = std::numeric_limits<float>::infinity();
    return (code & kSign) != 0 ? -value : value;
  }

  uint8_t Encode(double value) const {
    constexpr int kDoubleFraction = 52;
    constexpr int kDoubleBias = 1023;
    const uint8_t sign = std::signbit(value) ? kSign : 0;
    if (std::isnan(value)) return sign | nan;
    const auto bits = std::bit_cast<uint64_t>(std::abs(value));
    const int exponent = static_cast<int>(bits >> kDoubleFraction) - kDoubleBias + bias;
    // A subnormal result keeps fewer bits. A carry out of the fraction raises the exponent, as it should.
    const int dropped = std::min(kDoubleFraction - fraction_bits + std::max(1 - exponent, 0), 63);
    const uint64_t one = uint64_t{1} << kDoubleFraction;
    const uint64_t digits = one | (bits & (one - 1));
    const uint64_t rounded = (digits + (uint64_t{1} << (dropped - 1)) - 1 + ((digits >> dropped) & 1)) >> dropped;
    const uint64_t code = (static_cast<uint64_t>(std::max(exponent - 1, 0)) << fraction_bits) + rounded;
    if (code > largest) return sign | (has_infinity ? largest + 1 : nan);
    return code == 0 && nan == kSign ? 0 : sign | code;
  }
};

// In the order of the types, from DT_FLOAT8_E5M2 on.
constexpr Float8Format kFormats[] = {
    {2, 15, 0x7B, 0x7E, true}, {3, 7, 0x7E, 0x7F}, {3, 8, 0x7F, kSign}, {3, 11, 0x7F, kSign}, {2, 16, 0x7F, kSign},
};

bool IsInteger(DataType narrow) { return narrow >= DT_INT4; }

}  // namespace

Tensor WidenNarrow(const Tensor& narrow) {
  const uint8_t* begin = narrow.base<uint8_t>();
  const uint8_t* end = begin + narrow.NumElements();
  Tensor wide(IsInteger(narrow.dtype()) ? DT_INT8 : DT_FLOAT, narrow.shape());
  if (IsInteger(narrow.dtype())) {
    const int sign = narrow.dtype() == DT_INT4 ? 8 : 0;
    std::transform(begin, end, wide.base<int8_t>(), [&](uint8_t code) { return ((code & 0xF) ^ sign) - sign; });
    return wide;
  }
  std::array<float, 256> values{};
  for (size_t code = 0; code < values.size(); ++code)
    values[code] = kFormats[narrow.dtype() - DT_FLOAT8_E5M2].Decode(code);
  std::transform(begin, end, wide.base<float>(), [&](uint8_t code) { return values[code]; });
  return wide;
}

void CastToNarrow(const Tensor& from, Tensor& narrow) {
  uint8_t* to = narrow.base<uint8_t>();
  if (IsInteger(narrow.dtype())) {
    const Tensor bytes = CastTo(from, DT_UINT8);
    std::ranges::transform(bytes.values<uint8_t>(), to, [](uint8_t byte) { return byte & 0xF; });
    return;
  }
  const Float8Format format = kFormats[narrow.dtype() - DT_FLOAT8_E5M2];
  const auto encode = [format](double value) { return format.Encode(value); };
  if (from.dtype() == DT_FLOAT) {
    std::ranges::transform(from.values<float>(), to, encode);
  } else {
    const Tensor exact = CastTo(from, DT_DOUBLE);
    std::ranges::transform(exact.values<double>(), to, encode);
  }
}

}  // namespace runnel
