// Uncompressed BMP files of 8, 24 or 32 bits a pixel.

#include <algorithm>
#include <array>
#include <cstdlib>

#include "ops/image/codecs.h"
#include "ops/little_endian.h"

namespace runnel::image {
namespace {

using Rgba = std::array<uint8_t, 4>;

// The palette lies between the header and the pixels. Indices that it leaves out are shades of grey.
std::array<Rgba, 256> ReadPalette(std::string_view file, size_t pixels_at) {
  constexpr size_t kFileHeaderBytes = 14;
  std::array<Rgba, 256> palette;
  size_t at = kFileHeaderBytes + FieldAt<uint32_t>(file, kFileHeaderBytes);
  for (size_t i = 0; i < palette.size(); ++i, at += 4) {
    const auto grey = static_cast<uint8_t>(i);
    const Rgba bgr = at + 4 <= pixels_at ? FieldAt<Rgba>(file, at) : Rgba{grey, grey, grey};
    palette[i] = {bgr[2], bgr[1], bgr[0], 255};
  }
  return palette;
}

}  // namespace

Tensor DecodeBmp(std::string_view file, int channels) {
  constexpr uint32_t kPlain = 0, kBitFields = 3, kUsualRedMask = 0xff0000;
  const int64_t pixels_at = FieldAt<uint32_t>(file, 10), width = FieldAt<int32_t>(file, 18);
  const int64_t signed_height = FieldAt<int32_t>(file, 22), height = std::abs(signed_height);
  const int bits = FieldAt<uint16_t>(file, 28), depth = bits / 8;
  const auto compression = FieldAt<uint32_t>(file, 30);
  Require(bits == 8 || bits == 24 || bits == 32, "the BMP file has {} bits a pixel; save it with 8, 24 or 32", bits);
  Require(compression == kPlain || (compression == kBitFields && FieldAt<uint32_t>(file, 54) == kUsualRedMask),
          "the BMP file is compressed or has its channels in an unusual order; save it uncompressed");
  CheckPixelCount(height, width);
  const int64_t row_bytes = (width * depth + 3) / 4 * 4, needed = pixels_at + (height - 1) * row_bytes + width * depth;
  Require(needed <= std::ssize(file), "the BMP file is cut short: it has {} of {} bytes", file.size(), needed);

  const auto palette = ReadPalette(file, depth == 1 ? pixels_at : 0);
  const bool grey = depth == 1 && std::all_of(palette.begin(), palette.end(), [](const Rgba& color) {
                      return color[0] == color[1] && color[1] == color[2];
                    });
  if (channels == 0) channels = grey ? 1 : std::max(depth, 3);
  Require(channels != 1 || grey, "a BMP file in colour cannot be decoded to 1 channel");
  Tensor pixels(DT_UINT8, {height, width, channels});
  uint8_t* out = pixels.base<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    // Rows run from the bottom up unless the height is negative.
    const int64_t row = signed_height < 0 ? y : height - 1 - y;
    const auto* in = reinterpret_cast<const uint8_t*>(file.data()) + pixels_at + row * row_bytes;
    for (int64_t x = 0; x < width; ++x, in += depth) {
      const Rgba color = depth == 1 ? palette[in[0]] : Rgba{in[2], in[1], in[0], depth == 4 ? in[3] : uint8_t{255}};
      for (int c = 0; c < channels; ++c) *out++ = color[c];
    }
  }
  return pixels;
}

}  // namespace runnel::image
