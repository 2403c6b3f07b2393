#include <png.h>

#include <cstring>
#include <new>

#include "base/error.h"
#include "base/tensor_util.h"
#include "ops/image/codecs.h"

namespace runnel::image {
namespace {

// A libpng reader or writer, whose errors become exceptions.
class Codec {
 public:
  explicit Codec(bool reads) : reads_(reads) {
    const auto create = reads ? png_create_read_struct : png_create_write_struct;
    png = create(PNG_LIBPNG_VER_STRING, this, Stop, [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
    if (info == nullptr) {
      Destroy();
      throw std::bad_alloc();
    }
  }
  ~Codec() { Destroy(); }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  void Try(FunctionRef<void()> body) {
    if (!RunUntilJump(failure_, body)) Reject("cannot {} the PNG file: {}", reads_ ? "read" : "write", message_);
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  static void Stop(png_structp png, png_const_charp message) {
    auto* self = static_cast<Codec*>(png_get_error_ptr(png));
    self->message_ = message;
    std::longjmp(self->failure_, 1);
  }
  void Destroy() {
    if (reads_) {
      png_destroy_read_struct(&png, &info, nullptr);
    } else {
      png_destroy_write_struct(&png, &info);
    }
  }

  const bool reads_;
  std::string message_;
  std::jmp_buf failure_{};
};

void ReadBytes(png_structp png, png_bytep to, size_t count) {
  auto* rest = static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest->size()) png_error(png, "it is cut short");
  std::memcpy(to, rest->data(), count);
  rest->remove_prefix(count);
}

void WriteBytes(png_structp png, png_bytep from, size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(from), count);
}

void RequestChannels(png_structp png, png_infop info, int channels, png_uint_32 added_alpha) {
  const int stored = png_get_color_type(png, info);
  const bool keyed = png_get_valid(png, info, PNG_INFO_tRNS) != 0, indexed = stored == PNG_COLOR_TYPE_PALETTE;
  if (channels == 0) channels = !indexed ? png_get_channels(png, info) : keyed ? 4 : 3;
  // Palettes to colours, small samples to bytes, and a transparent colour to alpha.
  png_set_expand(png);
  const bool has_alpha = keyed || (stored & PNG_COLOR_MASK_ALPHA) != 0,
             has_color = (stored & PNG_COLOR_MASK_COLOR) != 0;
  if (has_alpha && channels % 2 == 1) png_set_strip_alpha(png);
  if (!has_alpha && channels % 2 == 0) png_set_add_alpha(png, added_alpha, PNG_FILLER_AFTER);
  if (has_color && channels < 3) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (!has_color && channels >= 3) png_set_gray_to_rgb(png);
}

// `rest` must outlive the reading.
void ReadHeader(Codec& codec, std::string_view& rest) {
  codec.Try([&] {
    png_set_read_fn(codec.png, &rest, ReadBytes);
    png_read_info(codec.png, codec.info);
  });
}

Tensor ReadPixels(Codec& codec, int channels, bool keep_16_bits, png_uint_32 added_alpha) {
  png_structp png = codec.png;
  png_infop info = codec.info;
  const int64_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
  CheckPixelCount(height, width);
  int passes = 0;
  codec.Try([&] {
    RequestChannels(png, info, channels, added_alpha);
    (keep_16_bits ? png_set_swap : png_set_strip_16)(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  Tensor pixels(png_get_bit_depth(png, info) == 16 ? DT_UINT16 : DT_UINT8,
                {height, width, png_get_channels(png, info)});
  const size_t row_bytes = png_get_rowbytes(png, info);
  codec.Try([&] {
    for (int64_t y = 0; y < passes * height; ++y)
      png_read_row(png, pixels.base<uint8_t>() + y % height * row_bytes, nullptr);
  });
  return pixels;
}

}  // namespace

Tensor DecodePng(std::string_view file, int channels, bool keep_16_bits) {
  Codec codec(true);
  ReadHeader(codec, file);
  // TensorFlow adds the largest stored sample as alpha, which is under 255 for a file of under 8 bits.
  Tensor pixels = ReadPixels(codec, channels, keep_16_bits, (1U << png_get_bit_depth(codec.png, codec.info)) - 1);
  codec.Try([&] { png_read_end(codec.png, codec.info); });
  return pixels;
}

Picture ReadPngPicture(std::string_view file, bool grey) {
  Codec codec(true);
  ReadHeader(codec, file);
  Picture picture{ReadPixels(codec, grey ? 2 : 4, false, 0xffff)};
  // EXIF data may follow the pixels. Damage there does not spoil them.
  Catch([&] { codec.Try([&] { png_read_end(codec.png, codec.info); }); }).IgnoreError();
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(codec.png, codec.info, &size, &exif) != 0) picture.exif.assign(exif, exif + size);
  return picture;
}

std::string EncodePng(const Tensor& pixels, int compression) {
  constexpr int kColorTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGBA};
  const int64_t height = pixels.dim_size(0), width = pixels.dim_size(1);
  CheckPixelCount(height, width);
  const size_t row_bytes = ByteSize(pixels) / height;
  std::string file;
  Codec codec(false);
  png_structp png = codec.png;
  codec.Try([&] {
    png_set_write_fn(png, &file, WriteBytes, [](png_structp) {});
    png_set_compression_level(png, compression);
    png_set_compression_mem_level(png, 9);
    png_set_IHDR(png, codec.info, width, height, 8 * DataTypeSize(pixels.dtype()), kColorTypes[pixels.dim_size(2) - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, codec.info);
    png_set_swap(png);
    for (int64_t y = 0; y < height; ++y) png_write_row(png, pixels.base<uint8_t>() + y * row_bytes);
    png_write_end(png, nullptr);
  });
  return file;
}

}  // namespace runnel::image
