// Uncompressed BMP files.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "ops/image/codecs.h"
#include "ops/little_endian.h"

namespace runnel::image {
namespace {

constexpr size_t kFileHeaderBytes = 14, kMasksAt = 54;
constexpr uint32_t kOs2HeaderBytes = 12;
constexpr uint32_t kPlain = 0, kBitFields = 3, kAlphaBitFields = 6;

// The header, checked against the size of the file.
struct Bitmap {
  explicit Bitmap(std::string_view contents)
      : file(contents), pixels_at(FieldAt<uint32_t>(file, 10)), header_bytes(FieldAt<uint32_t>(file, 14)) {
    const bool os2 = header_bytes == kOs2HeaderBytes;
    const int64_t signed_height = os2 ? FieldAt<int16_t>(file, 20) : FieldAt<int32_t>(file, 22);
    width = os2 ? FieldAt<int16_t>(file, 18) : FieldAt<int32_t>(file, 18);
    height = std::abs(signed_height);
    top_down = signed_height < 0;
    bits = FieldAt<uint16_t>(file, os2 ? 24 : 28);
    compression = os2 ? kPlain : FieldAt<uint32_t>(file, 30);
    Require(compression == kPlain || compression == kBitFields || compression == kAlphaBitFields,
            "the BMP file is compressed; save it uncompressed");
    Require(bits == 24 || (bits <= 32 && std::has_single_bit(bits)), "the BMP file claims {} bits a pixel", bits);
    CheckPixelCount(height, width);
    row_bytes = (width * bits + 31) / 32 * 4;
    const int64_t needed = pixels_at + (height - 1) * row_bytes + (width * bits + 7) / 8;
    Require(needed <= std::ssize(file), "the BMP file is cut short: it has {} of {} bytes", file.size(), needed);
  }

  // Counted from the top.
  const uint8_t* Row(int64_t y) const {
    return reinterpret_cast<const uint8_t*>(file.data()) + pixels_at + (top_down ? y : height - 1 - y) * row_bytes;
  }

  uint32_t Pixel(int64_t y, int64_t x) const {
    const uint8_t* at = Row(y) + x * bits / 8;
    if (bits < 8) return *at >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
    uint32_t pixel = 0;
    std::memcpy(&pixel, at, bits / 8);
    return pixel;
  }

  // Blue, green and red. The palette lies between the header and the pixels; indices past it are shades of grey.
  uint32_t ColorOfIndex(uint32_t index) const {
    const size_t at = kFileHeaderBytes + header_bytes + size_t{index} * (header_bytes == kOs2HeaderBytes ? 3 : 4);
    if (at + 3 > pixels_at) return 0x010101 * (index * 255 / ((1U << bits) - 1));
    return FieldAt<uint32_t>(file, at) & 0xffffff;
  }

  // The bits of red, green, blue and alpha.
  std::array<uint32_t, 4> Masks() const {
    if (compression == kPlain || bits <= 8) {
      if (bits == 16) return {0x7c00, 0x3e0, 0x1f, 0};
      return {0xff0000, 0xff00, 0xff, bits == 32 ? 0xff000000 : 0};
    }
    const bool has_alpha = compression == kAlphaBitFields || kFileHeaderBytes + header_bytes >= kMasksAt + 16;
    const auto mask = [&](size_t i) { return FieldAt<uint32_t>(file, kMasksAt + 4 * i); };
    return {mask(0), mask(1), mask(2), has_alpha ? mask(3) : 0};
  }

  std::string_view file;
  uint32_t pixels_at, header_bytes, bits, compression;
  int64_t width, height, row_bytes;
  bool top_down;
};

}  // namespace

Tensor DecodeBmp(std::string_view file, int channels) {
  const Bitmap bitmap(file);
  const int depth = static_cast<int>(bitmap.bits / 8);
  Require(depth == 1 || depth >= 3, "the BMP file has {} bits a pixel; save it with 8, 24 or 32", bitmap.bits);
  if (channels == 0) channels = depth;
  Require(channels != 1 || depth == 1, "a BMP file in colour cannot be decoded to 1 channel");
  Tensor pixels(DT_UINT8, {bitmap.height, bitmap.width, channels});
  uint8_t* out = pixels.base<uint8_t>();
  for (int64_t y = 0; y < bitmap.height; ++y) {
    const uint8_t* in = bitmap.Row(y);
    for (int64_t x = 0; x < bitmap.width; ++x, in += depth) {
      for (int c = 0; c < std::min(channels, 3); ++c) *out++ = in[depth == 1 ? 0 : 2 - c];
      if (channels == 4) *out++ = depth == 4 ? in[3] : 255;
    }
  }
  return pixels;
}

Picture ReadBmpPicture(std::string_view file) {
  const Bitmap bitmap(file);
  const std::array<uint32_t, 4> masks = bitmap.Masks();
  Tensor pixels(DT_UINT8, {bitmap.height, bitmap.width, 4});
  uint8_t* out = pixels.base<uint8_t>();
  bool has_alpha = false;
  for (int64_t y = 0; y < bitmap.height; ++y) {
    for (int64_t x = 0; x < bitmap.width; ++x) {
      const uint32_t color = bitmap.bits <= 8 ? bitmap.ColorOfIndex(bitmap.Pixel(y, x)) : bitmap.Pixel(y, x);
      for (const uint64_t mask : masks) *out++ = mask == 0 ? 0 : ((color & mask) * 255 + mask / 2) / mask;
      has_alpha |= out[-1] != 0;
    }
  }
  // Most writers of 32 bits leave the fourth byte zero, and mean nothing by it.
  for (int64_t i = 3; !has_alpha && i < pixels.NumElements(); i += 4) pixels.base<uint8_t>()[i] = 255;
  return {pixels};
}

}  // namespace runnel::image
