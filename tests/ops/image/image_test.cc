// Codecs, and images that are large enough to be split between threads.

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

using namespace std::string_literals;

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

std::string Bytes(const Tensor& file) { return std::string(file.item<tstring>()); }

Tensor Ramp(int64_t height, int64_t width, int64_t channels) {
  Tensor image(DT_UINT8, {height, width, channels});
  for (int64_t i = 0; i < image.NumElements(); ++i) {
    image.base<uint8_t>()[i] =
        static_cast<uint8_t>(60 + i / (width * channels) + i / channels % width + 20 * (i % channels));
  }
  return image;
}

// 2x2 pixels from a palette of red and blue: red, blue, blue, red. A second frame makes the last pixel blue.
const std::string kGif =
    "GIF89a\2\0\2\0\x80\0\0\xff\0\0\0\0\xff"
    ",\0\0\0\0\2\0\2\0\0\2\3\x44\x02\x05\0"
    ",\1\0\1\0\1\0\1\0\0\2\2\x4c\x01\0;"s;

// 1x2 pixels, stored from the bottom up as blue, green, red and a byte of padding.
const std::string kBmp =
    "BM\x3e\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\1\0\0\0\2\0\0\0\1\0\x18\0"s + std::string(24, '\0') + "\1\2\3\0\4\5\6\0"s;

TEST(Codecs, PngIsLossless) {
  for (const DataType type : {DT_UINT8, DT_UINT16}) {
    for (int64_t channels = 1; channels <= 4; ++channels) {
      const Tensor image = Random(type, {13, 7, channels}, channels, 0, type == DT_UINT8 ? 256 : 65536);
      EXPECT_TRUE(Near(RunOp("DecodePng", {RunOp("EncodePng", {image})}, {{"dtype", type}}), image));
    }
  }
}

TEST(Codecs, PngChannelsConvert) {
  const Tensor file = RunOp("EncodePng", {Make<uint8_t>({1, 2, 1}, {7, 200})});
  EXPECT_TRUE(Near(RunOp("DecodePng", {file}, {{"channels", 4}}),
                   Make<uint8_t>({1, 2, 4}, {7, 7, 7, 255, 200, 200, 200, 255})));
}

TEST(Codecs, JpegIsClose) {
  for (const int64_t channels : {1, 3}) {
    const Tensor image = Ramp(37, 50, channels);
    const Tensor file = RunOp("EncodeJpeg", {image}, {{"quality", 100}, {"progressive", channels == 3}});
    const Tensor decoded = RunOp("DecodeJpeg", {file});
    EXPECT_TRUE(Near(CastTo(decoded, DT_FLOAT), CastTo(image, DT_FLOAT), 0.06));
    EXPECT_TRUE(Near(RunOp("DecodeAndCropJpeg", {file, Vec({5, 9, 20, 30})}),
                     RunOp("Slice", {decoded, Vec({5, 9, 0}), Vec({20, 30, -1})})));
    EXPECT_EQ(RunOp("DecodeJpeg", {file}, {{"ratio", 4}}).shape(), TensorShape({10, 13, channels}));
    EXPECT_EQ(CodeOf("DecodeAndCropJpeg", {file, Vec({30, 0, 8, 1})}), kInvalid);
  }
}

TEST(Codecs, GifFramesAreDrawnOverEachOther) {
  const Tensor frames = Make<uint8_t>(
      {2, 2, 2, 3}, {255, 0, 0, 0, 0, 255, 0, 0, 255, 255, 0, 0, 255, 0, 0, 0, 0, 255, 0, 0, 255, 0, 0, 255});
  EXPECT_TRUE(Near(RunOp("DecodeGif", {Tensor(kGif)}), frames));
  EXPECT_TRUE(Near(RunOp("DecodeImage", {Tensor(kGif)}, {{"expand_animations", false}}), frames.SubSlice(0)));
}

TEST(Codecs, BmpRowsRunUpwards) {
  EXPECT_TRUE(Near(RunOp("DecodeBmp", {Tensor(kBmp)}), Make<uint8_t>({2, 1, 3}, {6, 5, 4, 3, 2, 1})));
}

TEST(Codecs, DamageGivesAStatusAndPrintsNothing) {
  const Tensor image = Ramp(9, 9, 3);
  TestGraph graph;
  const std::string contents = graph.Placeholder(DT_STRING), pixels = graph.Op("DecodeImage", {contents});
  const auto code = [&](const std::string& file) {
    return Catch([&] { graph.Run({{contents, Tensor(file)}}, {pixels}); }).code();
  };
  testing::internal::CaptureStderr();
  for (const std::string& file :
       {Bytes(RunOp("EncodePng", {image})), Bytes(RunOp("EncodeJpeg", {image})), kGif, kBmp}) {
    EXPECT_EQ(code(file.substr(0, 30)), kInvalid) << file.substr(0, 4);
    for (size_t at = 0; at < file.size(); ++at) {
      std::string changed = file;
      changed[at] ^= 0x15;
      for (const StatusCode got : {code(file.substr(0, at)), code(changed)})
        EXPECT_TRUE(got == kInvalid || got == StatusCode::kOk);
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Resize, BilinearMatchesAReference) {
  for (const int64_t channels : {1, 3, 8}) {
    const Tensor images = Random(DT_UINT8, {2, 50, 70, channels}, channels, 0, 256);
    Tensor want(DT_FLOAT, {2, 111, 45, channels});
    for (int64_t i = 0; i < want.NumElements(); ++i) {
      const double y = std::clamp((i / channels / 45 % 111 + 0.5) * 50 / 111 - 0.5, 0.0, 49.0);
      const double x = std::clamp((i / channels % 45 + 0.5) * 70 / 45 - 0.5, 0.0, 69.0);
      const auto row = [&](double at) {
        const uint8_t* pixels =
            images.base<uint8_t>() + (i / channels / 45 / 111 * 50 + std::lround(at)) * 70 * channels + i % channels;
        return std::lerp(pixels[std::lround(std::floor(x)) * channels], pixels[std::lround(std::ceil(x)) * channels],
                         x - std::floor(x));
      };
      want.base<float>()[i] = static_cast<float>(std::lerp(row(std::floor(y)), row(std::ceil(y)), y - std::floor(y)));
    }
    EXPECT_TRUE(Near(RunOp("ResizeBilinear", {images, Vec({111, 45})}, {{"half_pixel_centers", true}}, {.threads = 3}),
                     want, 2e-3));
  }
}

TEST(Resize, ThreadsDoNotMatterAndBatchesMayBeEmpty) {
  const Tensor images = Random(DT_FLOAT, {2, 60, 80, 3}, 1), size = Vec({97, 41});
  for (const char* op : {"ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"}) {
    EXPECT_TRUE(SameContents(RunOp(op, {images, size}, {}, {.threads = 3}), RunOp(op, {images, size}))) << op;
    EXPECT_EQ(RunOp(op, {images.Slice(0, 0), size}).shape(), TensorShape({0, 97, 41, 3})) << op;
    EXPECT_EQ(CodeOf(op, {images, Vec({0, 4})}), kInvalid) << op;
  }
}

TEST(Crop, WildBoxesReadNothingOutside) {
  const Tensor images = Random(DT_FLOAT, {1, 4, 4, 1}, 1), far = Make<float>({1, 4}, {-1e30f, 2, 1e30f, 3});
  EXPECT_TRUE(Near(RunOp("CropAndResize", {images, far, Vec({0}), Vec({2, 2})}), Zeros(DT_FLOAT, {1, 2, 2, 1})));
  EXPECT_EQ(CodeOf("CropAndResize", {images, far, Vec({1}), Vec({2, 2})}), StatusCode::kOutOfRange);
}

TEST(Color, HsvRoundTrips) {
  const Tensor rgb = Random(DT_FLOAT, {100, 50, 3}, 1, 0, 1);
  EXPECT_TRUE(Near(RunOp("HSVToRGB", {RunOp("RGBToHSV", {rgb}, {}, {.threads = 3})}), rgb));
}

}  // namespace
}  // namespace runnel::test
