#include <algorithm>
#include <cstdio>
#include <vector>

// clang-format off: jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "ops/image/codecs.h"

namespace runnel::image {
namespace {

// Real progressive files have about ten scans. Each costs a pass over the image, however few bytes it has.
constexpr int kMostScans = 500;

// A libjpeg compressor or decompressor, whose errors become exceptions.
template <class Info>
class Codec {
 public:
  Codec() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = Stop;
    errors_.emit_message = [](j_common_ptr /*common*/, int /*level*/) {};
  }
  ~Codec() { jpeg_destroy(common()); }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  void Try(FunctionRef<void()> body) {
    if (RunUntilJump(failure_, body)) return;
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(common(), message);
    Reject("cannot {} the JPEG file: {}", info.is_decompressor ? "read" : "write", message);
  }

  Info info{};

 private:
  j_common_ptr common() { return reinterpret_cast<j_common_ptr>(&info); }
  static void Stop(j_common_ptr common) { std::longjmp(static_cast<Codec*>(common->client_data)->failure_, 1); }

  jpeg_error_mgr errors_{};
  std::jmp_buf failure_{};
};

// Hands libjpeg the file. What happens when that runs out decides the pixels of a truncated image, so it follows
// TensorFlow. Within a block libjpeg reads ahead of `next_input_byte`, so there may still be bytes in the buffer then.
struct Source : jpeg_source_mgr {
  Source(std::string_view file, bool recover_truncated) : jpeg_source_mgr{}, recovers(recover_truncated) {
    next_input_byte = reinterpret_cast<const JOCTET*>(file.data());
    bytes_in_buffer = file.size();
    init_source = term_source = [](j_decompress_ptr /*info*/) {};
    resync_to_restart = jpeg_resync_to_restart;
    fill_input_buffer = Refill;
    skip_input_data = [](j_decompress_ptr info, long count) {
      const size_t skipped = std::min<size_t>(std::max(count, 0L), info->src->bytes_in_buffer);
      info->src->next_input_byte += skipped;
      info->src->bytes_in_buffer -= skipped;
    };
  }

  // FALSE stops the decoder after the rows that it has finished.
  static boolean Refill(j_decompress_ptr info) {
    static constexpr JOCTET kEnd[] = {0xff, JPEG_EOI};
    auto& self = *static_cast<Source*>(info->src);
    if (!self.recovers && self.bytes_in_buffer > 0) return FALSE;
    if (!self.recovers || self.ended) ERREXIT(info, JERR_INPUT_EOF);
    // The last block's bytes are read again to fill the image. If they were all padding, that would never end.
    const JOCTET* rest = self.next_input_byte;
    if (std::any_of(rest, rest + self.bytes_in_buffer, [](JOCTET byte) { return byte != 0xff; })) return TRUE;
    self.ended = true;
    self.next_input_byte = kEnd;
    self.bytes_in_buffer = sizeof kEnd;
    return TRUE;
  }

  bool recovers;
  bool ended = false;
};

// Has read the header.
struct Decoder : Codec<jpeg_decompress_struct> {
  explicit Decoder(std::string_view file, bool recover_truncated = false, bool keep_exif = false)
      : source(file, recover_truncated) {
    int found = JPEG_SUSPENDED;
    Try([&] {
      jpeg_create_decompress(&info);
      info.src = &source;
      if (keep_exif) jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
      found = jpeg_read_header(&info, TRUE);
    });
    Require(found == JPEG_HEADER_OK, "the JPEG file is cut short, within its header");
  }

  bool HasInks() const { return info.jpeg_color_space == JCS_CMYK || info.jpeg_color_space == JCS_YCCK; }

  Source source;
};

// Adobe's programs store the inks inverted.
void InkToLight(const uint8_t* cmyk, int64_t pixels, bool inverted, uint8_t* rgb) {
  const auto light = [&](uint8_t ink) { return inverted ? ink : 255 - ink; };
  for (int64_t i = 0; i < pixels; ++i, cmyk += 4) {
    for (int c = 0; c < 3; ++c) *rgb++ = static_cast<uint8_t>(light(cmyk[c]) * light(cmyk[3]) / 255);
  }
}

// Collects what a compressor writes.
struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr info) { static_cast<Destination*>(info->dest)->Grow(); };
    empty_output_buffer = [](j_compress_ptr info) -> boolean {
      static_cast<Destination*>(info->dest)->Grow();
      return TRUE;
    };
    term_destination = [](j_compress_ptr info) {
      auto* self = static_cast<Destination*>(info->dest);
      self->file.resize(self->file.size() - self->free_in_buffer);
    };
  }
  void Grow() {
    const size_t used = file.size();
    file.resize(2 * used + 4096);
    next_output_byte = reinterpret_cast<JOCTET*>(file.data()) + used;
    free_in_buffer = file.size() - used;
  }

  std::string file;
};

// Reads the rows of the window from a decoder that has started, and returns how many the file had.
int64_t ReadRows(Decoder& decoder, int64_t top, int64_t left, Tensor& pixels) {
  jpeg_decompress_struct& info = decoder.info;
  const int64_t height = pixels.dim_size(0), width = pixels.dim_size(1), channels = pixels.dim_size(2);
  // This widens the columns to whole blocks. Colours at their edges are not smoothed with those outside.
  auto first = static_cast<JDIMENSION>(left), count = static_cast<JDIMENSION>(width);
  if (count != info.output_width) decoder.Try([&] { jpeg_crop_scanline(&info, &first, &count); });
  std::vector<uint8_t> line(size_t{info.output_width} * info.output_components);
  const uint8_t* wanted = line.data() + (left - first) * info.output_components;
  const bool inks = info.out_color_space == JCS_CMYK, direct = !inks && width == info.output_width;
  decoder.Try([&] {
    for (int64_t y = -top; y < height; ++y) {
      uint8_t* out = y < 0 ? nullptr : pixels.base<uint8_t>() + y * width * channels;
      JSAMPROW row = direct && out != nullptr ? out : line.data();
      if (jpeg_read_scanlines(&info, &row, 1) == 0) return;
      if (direct || out == nullptr) continue;
      if (inks) {
        InkToLight(wanted, width, info.saw_Adobe_marker, out);
      } else {
        std::copy_n(wanted, width * channels, out);
      }
    }
  });
  return std::max<int64_t>(info.output_scanline - top, 0);
}

Tensor ReadPixels(Decoder& decoder, const JpegDecoding& options) {
  jpeg_decompress_struct& info = decoder.info;
  CheckPixelCount(info.image_height, info.image_width);
  const int channels = options.channels == 0 ? std::min(info.num_components, 3) : options.channels;
  Require(channels == 1 || channels == 3, "a JPEG file decodes to 1 or 3 channels, not {}", channels);
  info.out_color_space = channels == 1 ? JCS_GRAYSCALE : decoder.HasInks() ? JCS_CMYK : JCS_RGB;
  info.scale_num = 1;
  info.scale_denom = options.shrink;
  info.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
  info.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  jpeg_progress_mgr progress{};
  progress.progress_monitor = [](j_common_ptr common) {
    if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > kMostScans) {
      ERREXIT1(common, JERR_BAD_SCAN_SCRIPT, kMostScans);
    }
  };
  info.progress = &progress;
  bool started = false;
  decoder.Try([&] { started = jpeg_start_decompress(&info) != FALSE; });
  Require(started, "the JPEG file is cut short");

  const Dims window = options.window.empty() ? Dims{0, 0, info.output_height, info.output_width} : options.window;
  const int64_t top = window[0], left = window[1], height = window[2], width = window[3];
  Require(top >= 0 && left >= 0 && height > 0 && width > 0 && top + height <= info.output_height &&
              left + width <= info.output_width,
          "the crop window {} is not inside the image of {} rows and {} columns", window, info.output_height,
          info.output_width);
  Tensor pixels(DT_UINT8, {height, width, channels});
  const int64_t rows = ReadRows(decoder, top, left, pixels);
  Require(!(static_cast<float>(rows) / static_cast<float>(height) < std::min(options.acceptable_fraction, 1.0f)),
          "the JPEG file is cut short: it has {} of {} rows", rows, height);
  std::fill_n(pixels.base<uint8_t>() + rows * width * channels, (height - rows) * width * channels, 0);
  return pixels;
}

}  // namespace

Dims JpegShape(std::string_view file) {
  const Decoder decoder(file);
  return {decoder.info.image_height, decoder.info.image_width, decoder.info.num_components};
}

Tensor DecodeJpeg(std::string_view file, const JpegDecoding& options) {
  Decoder decoder(file, options.recover_truncated);
  return ReadPixels(decoder, options);
}

Picture ReadJpegPicture(std::string_view file, bool grey) {
  constexpr std::string_view kExifStart("Exif\0\0", 6);
  Decoder decoder(file, /*recover_truncated=*/false, /*keep_exif=*/true);
  Picture picture;
  for (jpeg_saved_marker_ptr marker = decoder.info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (picture.exif.empty() && data.starts_with(kExifStart)) picture.exif = data.substr(kExifStart.size());
  }
  picture.pixels = ReadPixels(decoder, {.channels = grey && !decoder.HasInks() ? 1 : 0});
  return picture;
}

std::string EncodeJpeg(const Tensor& pixels, const JpegEncoding& options) {
  const int64_t height = pixels.dim_size(0), width = pixels.dim_size(1), channels = pixels.dim_size(2);
  CheckPixelCount(height, width);
  std::string xmp;
  if (!options.xmp_metadata.empty())
    (xmp = "http://ns.adobe.com/xap/1.0/").append(1, '\0').append(options.xmp_metadata);
  Destination destination;
  Codec<jpeg_compress_struct> encoder;
  jpeg_compress_struct& info = encoder.info;
  encoder.Try([&] {
    jpeg_create_compress(&info);
    info.dest = &destination;
    info.image_height = static_cast<JDIMENSION>(height);
    info.image_width = static_cast<JDIMENSION>(width);
    info.input_components = static_cast<int>(channels);
    info.in_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info);
    info.optimize_coding = options.optimize_size ? TRUE : FALSE;
    info.density_unit = options.density_in_cm ? 2 : 1;
    info.X_density = static_cast<UINT16>(options.x_density);
    info.Y_density = static_cast<UINT16>(options.y_density);
    jpeg_set_quality(&info, options.quality, TRUE);
    if (options.progressive) jpeg_simple_progression(&info);
    if (!options.chroma_downsampling) info.comp_info[0].h_samp_factor = info.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&info, TRUE);
    if (!xmp.empty()) jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(xmp.data()), xmp.size());
    for (int64_t y = 0; y < height; ++y) {
      JSAMPROW row = pixels.base<uint8_t>() + y * width * channels;
      jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
  });
  return std::move(destination.file);
}

}  // namespace runnel::image
