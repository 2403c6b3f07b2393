// The ops that read and write image files. As in TensorFlow, most decoders go by the contents and not by their name.

#include "ops/image/codecs.h"

#include <algorithm>

#include "ops/op.h"

namespace runnel::image {

void CheckPixelCount(int64_t height, int64_t width, int64_t frames) {
  Require(height > 0 && width > 0 && frames > 0, "the image has no pixels: {} frames of {} by {}", frames, width,
          height);
  Require(height <= kMostPixels / width / frames, "the image is too large: {} frames of {} by {} exceed {} pixels",
          frames, width, height, kMostPixels);
}

bool RunUntilJump(std::jmp_buf& target, FunctionRef<void()> body) {
  if (setjmp(target) != 0) return false;
  body();
  return true;
}

namespace {

enum class FileType : uint8_t { kJpeg, kPng, kGif, kBmp };

FileType TypeOf(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return FileType::kJpeg;
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return FileType::kPng;
  if (file.starts_with("GIF8")) return FileType::kGif;
  Require(file.starts_with("BM"), "the contents ({} bytes) are not a JPEG, PNG, GIF or BMP file", file.size());
  return FileType::kBmp;
}

void DecodeShape(ShapeContext& c) {
  c.input(0, 0);
  if (c.op() == "DecodeGif") return c.set_output(0, {-1, -1, -1, 3});
  const int64_t channels = c.attrs().Int("channels");
  Require(channels >= 0, "channels must not be negative, but is {}", channels);
  if (c.attrs().BoolOr("expand_animations", false)) return;
  Shape shape{-1, -1, channels == 0 ? kUnknownDim : channels};
  if (c.num_inputs() > 1) {
    MergeShapes(c.input(1), {4});
    const std::optional<Dims> window = c.int_values(1);
    for (int i = 0; window && i < 2; ++i) shape.set_dim(i, std::max((*window)[2 + i], kUnknownDim));
  }
  c.set_output(0, shape);
}

JpegDecoding JpegOptions(KernelContext& k, int channels) {
  const Attrs& attrs = k.attrs();
  const int64_t ratio = attrs.IntOr("ratio", 1);
  Require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8, "ratio must be 1, 2, 4 or 8, but is {}", ratio);
  const std::string_view dct = attrs.StringOr("dct_method", "");
  Require(dct.empty() || dct == "INTEGER_FAST" || dct == "INTEGER_ACCURATE",
          "dct_method is '{}', but must be INTEGER_FAST or INTEGER_ACCURATE", dct);
  return {.channels = channels,
          .shrink = static_cast<int>(ratio),
          .fancy_upscaling = attrs.BoolOr("fancy_upscaling", true),
          .accurate_dct = dct == "INTEGER_ACCURATE",
          .recover_truncated = attrs.BoolOr("try_recover_truncated", false),
          .acceptable_fraction = attrs.FloatOr("acceptable_fraction", 1),
          .window = k.num_inputs() > 1 ? IntsOf(k.input(1)) : Dims()};
}

// Floats run from 0 to 1. A byte becomes 16 bits by the factor `widening`.
Tensor ConvertSamples(const Tensor& pixels, DataType type, int widening) {
  if (pixels.dtype() == type) return pixels;
  Tensor result = CastTo(pixels, type);
  if (type == DT_FLOAT) {
    const float scale = pixels.dtype() == DT_UINT8 ? 1.0f / 255 : 1.0f / 65535;
    for (float& sample : result.values<float>()) sample *= scale;
  } else {
    for (uint16_t& sample : result.values<uint16_t>()) sample = static_cast<uint16_t>(sample * widening);
  }
  return result;
}

void Decode(KernelContext& k) {
  const std::string_view file = k.input(0).item<tstring>(), op = k.op();
  const int64_t wanted = k.attrs().IntOr("channels", op == "DecodeGif" ? 3 : 0);
  Require(wanted <= 4 && wanted != 2, "channels must be 0, 1, 3 or 4, but is {}", wanted);
  const int channels = static_cast<int>(wanted);
  const JpegDecoding jpeg = JpegOptions(k, channels);
  const FileType type = TypeOf(file);
  Require(op == "DecodeImage" || (op == "DecodeBmp") == (type == FileType::kBmp),
          "{} cannot read this kind of file; use DecodeImage", op);
  Require(op != "DecodeAndCropJpeg" || type == FileType::kJpeg, "the contents are not a JPEG file");

  Tensor pixels;
  if (type == FileType::kJpeg) {
    pixels = DecodeJpeg(file, jpeg);
  } else if (type == FileType::kPng) {
    pixels = DecodePng(file, channels, k.output_type(0) != DT_UINT8);
  } else if (type == FileType::kBmp) {
    pixels = DecodeBmp(file, channels);
  } else {
    Require(channels == 0 || channels == 3, "a GIF file decodes to 3 channels, not {}", channels);
    pixels = DecodeGif(file, !k.attrs().BoolOr("expand_animations", true));
    if (k.output_shape(0).rank() == 3) {
      Require(pixels.dim_size(0) == 1, "the GIF file has {} frames; use DecodeGif or DecodeImage", pixels.dim_size(0));
      pixels = pixels.SubSlice(0);
    }
  }
  if (op == "DecodeGif" && pixels.dims() == 3) pixels = pixels.Reshaped({1, pixels.dim_size(0), pixels.dim_size(1), 3});
  k.set_output(0, ConvertSamples(pixels, k.output_type(0), type == FileType::kPng ? 257 : 256));
}

void ExtractShapeShape(ShapeContext& c) {
  c.input(0, 0);
  c.set_output(0, {3});
}

void ExtractJpegShape(KernelContext& k) {
  k.set_output(0, IntVector(JpegShape(k.input(0).item<tstring>()), k.output_type(0)));
}

void EncodeJpegShape(ShapeContext& c) {
  c.input(0, 3);
  if (c.num_inputs() > 1) c.input(1, 0);
  c.set_output(0, TensorShape());
}

void EncodeJpegOp(KernelContext& k) {
  const Attrs& attrs = k.attrs();
  const int64_t channels = k.input(0).dim_size(2);
  const std::string_view format = attrs.StringOr("format", "");
  Require((channels == 1 && format != "rgb") || (channels == 3 && format != "grayscale"),
          "a JPEG file has 1 channel (grayscale) or 3 (rgb), but the image has {} and format is '{}'", channels,
          format);
  const int64_t quality = k.num_inputs() > 1 ? ScalarInt(k.input(1)) : attrs.Int("quality");
  Require(quality >= 0 && quality <= 100, "quality must be in [0, 100], but is {}", quality);
  const JpegEncoding options{.quality = static_cast<int>(quality),
                             .progressive = attrs.BoolOr("progressive", false),
                             .optimize_size = attrs.BoolOr("optimize_size", false),
                             .chroma_downsampling = attrs.BoolOr("chroma_downsampling", true),
                             .density_in_cm = attrs.StringOr("density_unit", "in") == "cm",
                             .x_density = static_cast<int>(attrs.IntOr("x_density", 300)),
                             .y_density = static_cast<int>(attrs.IntOr("y_density", 300)),
                             .xmp_metadata = attrs.StringOr("xmp_metadata", "")};
  *k.output(0).base<tstring>() = EncodeJpeg(k.input(0), options);
}

void EncodePngShape(ShapeContext& c) { c.set_output(0, c.input_at_least(0, 3).Sub(0, -3)); }

void EncodePngOp(KernelContext& k) {
  const TensorShape shape = k.input(0).shape().Sub(-3);
  const int64_t level = k.attrs().Int("compression"), count = k.output(0).NumElements();
  Require(level >= -1 && level <= 9, "compression must be in [-1, 9], but is {}", level);
  Require(shape[2] >= 1 && shape[2] <= 4, "a PNG file has 1 to 4 channels, but the image has {}", shape[2]);
  const Tensor images = k.input(0).Reshaped({count, shape[0], shape[1], shape[2]});
  tstring* files = k.output(0).base<tstring>();
  k.pool().For(count, 100 * shape.num_elements(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) files[i] = EncodePng(images.SubSlice(i), static_cast<int>(level));
  });
}

const OpRecord kOps[] = {
    {.name = "DecodeAndCropJpeg", .shape = DecodeShape, .run = Decode},
    {.name = "DecodeBmp", .shape = DecodeShape, .run = Decode},
    {.name = "DecodeGif", .shape = DecodeShape, .run = Decode},
    {.name = "DecodeImage", .shape = DecodeShape, .run = Decode},
    {.name = "DecodeJpeg", .shape = DecodeShape, .run = Decode},
    {.name = "DecodePng", .shape = DecodeShape, .run = Decode},
    {.name = "ExtractJpegShape", .shape = ExtractShapeShape, .run = ExtractJpegShape},
    {.name = "EncodeJpeg", .shape = EncodeJpegShape, .run = EncodeJpegOp},
    {.name = "EncodeJpegVariableQuality", .shape = EncodeJpegShape, .run = EncodeJpegOp},
    {.name = "EncodePng", .shape = EncodePngShape, .run = EncodePngOp},
};
const OpFamily kFamily(kOps);

}  // namespace

Picture ReadPicture(std::string_view file, bool grey) {
  const FileType type = TypeOf(file);
  if (type == FileType::kJpeg) return ReadJpegPicture(file, grey);
  if (type == FileType::kPng) return ReadPngPicture(file, grey);
  return type == FileType::kGif ? ReadGifPicture(file) : ReadBmpPicture(file);
}

}  // namespace runnel::image
