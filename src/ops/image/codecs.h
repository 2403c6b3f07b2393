#pragma once

// Image files. Decoders give [height, width, channels] of uint8 unless they say otherwise, print nothing, and fail with
// INVALID_ARGUMENT on damaged data. For `channels`, 0 means as many as the file has.

#include <csetjmp>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "runnel/tensor.h"

namespace runnel::image {

// The most pixels that a file may decode to, over all its frames.
inline constexpr int64_t kMostPixels = int64_t{1} << 29;
// Fails unless there are from 1 to kMostPixels.
void CheckPixelCount(int64_t height, int64_t width, int64_t frames = 1);

// Runs calls into a C library whose error handler jumps to `target`; false if it did. The jump skips destructors, so
// `body` must own nothing while it is inside the library.
bool RunUntilJump(std::jmp_buf& target, FunctionRef<void()> body);

struct JpegDecoding {
  int channels = 0;
  int shrink = 1;  // 1, 2, 4 or 8.
  bool fancy_upscaling = true;
  bool accurate_dct = false;
  bool recover_truncated = false;
  float acceptable_fraction = 1;  // Of the rows, where the data runs out. The others are black.
  Dims window;                    // Top, left, height and width; empty for all.
};

struct JpegEncoding {
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool chroma_downsampling = true;
  bool density_in_cm = false;
  int x_density = 300, y_density = 300;
  std::string_view xmp_metadata;
};

Tensor DecodeJpeg(std::string_view file, const JpegDecoding& options);
// Height, width and stored channels, from the header alone.
Dims JpegShape(std::string_view file);
// `pixels` has 1 or 3 channels.
std::string EncodeJpeg(const Tensor& pixels, const JpegEncoding& options);

// Gives uint16 where the file has 16 bits a sample and `keep_16_bits` is set.
Tensor DecodePng(std::string_view file, int channels, bool keep_16_bits);
// `pixels` is uint8 or uint16, with 1 to 4 channels. `compression` is zlib's level.
std::string EncodePng(const Tensor& pixels, int compression);

// Gives [frames, height, width, 3], each frame drawn over the one before.
Tensor DecodeGif(std::string_view file, bool first_frame_only);

// As in TensorFlow, a pixel of 8 bits is a shade of grey whatever the palette says, and bit masks are ignored.
Tensor DecodeBmp(std::string_view file, int channels);

// What a viewer finds in a file. The decoders above keep to TensorFlow instead.
struct Picture {
  Tensor pixels;  // Grey or RGB, perhaps with alpha, in the stored orientation.
  std::string exif;
};

// With `grey`, the result may still be in colour.
Picture ReadPicture(std::string_view file, bool grey);
Picture ReadJpegPicture(std::string_view file, bool grey);
Picture ReadPngPicture(std::string_view file, bool grey);
Picture ReadGifPicture(std::string_view file);
Picture ReadBmpPicture(std::string_view file);

}  // namespace runnel::image
