#include "runnel/picture.h"

#include <algorithm>

#include "base/error.h"
#include "ops/image/codecs.h"

namespace runnel {
namespace {

// EXIF data is a TIFF file without pixels. Gives 1, upright, where it is missing or damaged, as viewers do.
int OrientationOf(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112, kEntryBytes = 12, kLong = 4;
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    if (at + bytes > exif.size()) return value;
    for (size_t i = 0; i < bytes; ++i)
      value = value << 8 | static_cast<uint8_t>(exif[exif.starts_with("MM") ? at + i : at + bytes - 1 - i]);
    return value;
  };
  if (number(2, 2) != 42) return 1;
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const size_t orientation = number(entry + 8, number(entry + 2, 2) == kLong ? 4 : 2);
    if (orientation >= 1 && orientation <= 8) return static_cast<int>(orientation);
  }
  return 1;
}

// `from` has grey or RGB, perhaps with alpha.
void ConvertPixel(const uint8_t* from, int64_t channels, bool grey, uint8_t* to) {
  if (channels < 3) {
    std::fill_n(to, grey ? 1 : 3, from[0]);
  } else if (grey) {
    to[0] = static_cast<uint8_t>((299 * from[0] + 587 * from[1] + 114 * from[2] + 500) / 1000);
  } else {
    std::copy_n(from, 3, to);
  }
  to[grey ? 1 : 3] = channels % 2 == 0 ? from[channels - 1] : 255;
}

Tensor Shown(const image::Picture& picture, bool grey) {
  const int orientation = OrientationOf(picture.exif);
  const bool transposed = orientation >= 5;
  // Of the stored rows and columns.
  const bool rows_reversed = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool columns_reversed = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const int64_t rows = picture.pixels.dim_size(0), columns = picture.pixels.dim_size(1);
  const int64_t stored_channels = picture.pixels.dim_size(2), channels = grey ? 2 : 4;
  Tensor shown(DT_UINT8, {transposed ? columns : rows, transposed ? rows : columns, channels});
  const uint8_t* from = picture.pixels.base<uint8_t>();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column, from += stored_channels) {
      const int64_t y = rows_reversed ? rows - 1 - row : row, x = columns_reversed ? columns - 1 - column : column;
      const int64_t place = transposed ? x * rows + y : y * columns + x;
      ConvertPixel(from, stored_channels, grey, shown.base<uint8_t>() + place * channels);
    }
  }
  return shown;
}

}  // namespace

StatusOr<Tensor> DecodePicture(std::string_view file, bool grey) {
  try {
    return Shown(image::ReadPicture(file, grey), grey);
  } catch (...) {
    return CurrentExceptionStatus();
  }
}

}  // namespace runnel
