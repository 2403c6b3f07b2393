// Where TensorFlow reads an image file otherwise than a viewer, a model must get what it was trained on.

#include <string>

#include "support/testing.h"

namespace runnel::test {
namespace {

using namespace std::string_literals;

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

Tensor Noise(int64_t height, int64_t width) { return Random(DT_UINT8, {height, width, 3}, 1, 0, 256); }
std::string Encoded(const char* op, const Tensor& image) { return std::string(RunOp(op, {image}).item<tstring>()); }

TEST(OddFiles, BmpGivesTheIndicesOfItsPalette) {
  const Tensor file("BM\x42\0\0\0\0\0\0\0\x3e\0\0\0\x28\0\0\0\2\0\0\0\1\0\0\0\1\0\x08\0"s + std::string(24, '\0') +
                    "\0\0\xff\0\xff\0\0\0\1\0\0\0"s);
  EXPECT_TRUE(Near(RunOp("DecodeBmp", {file}), Make<uint8_t>({1, 2, 1}, {1, 0})));
  EXPECT_TRUE(
      Near(RunOp("DecodeBmp", {file}, {{"channels", 4}}), Make<uint8_t>({1, 2, 4}, {1, 1, 1, 255, 0, 0, 0, 255})));
}

TEST(OddFiles, PngOfTwoBitsGetsThreeAsAlpha) {
  const Tensor file(
      "\x89PNG\x0d\x0a\x1a\x0a"s
      "\x00\x00\x00\x0dIHDR\x00\x00\x00\x01\x00\x00\x00\x01\x02\x00\x00\x00\x00p\xce\x83\xf4"s
      "\x00\x00\x00\x0aIDATx\x9c"
      "cp\x00\x00\x00"
      "B\x00"
      "A\x29\x37\xf4\xef"s
      "\x00\x00\x00\x00IEND\xae"
      "B\x60\x82"s);
  EXPECT_TRUE(Near(RunOp("DecodePng", {file}, {{"channels", 4}}), Make<uint8_t>({1, 1, 4}, {85, 85, 85, 3})));
}

TEST(OddFiles, PngNeedsItsEnd) {
  const std::string file = Encoded("EncodePng", Noise(2, 2));
  EXPECT_EQ(CodeOf("DecodePng", {Tensor(file.substr(0, file.size() - 12))}), kInvalid);
}

TEST(OddFiles, FirstGifFrameHasTheSizeOfTheLargest) {
  const Tensor file(
      "GIF89a\2\0\1\0\x80\0\0\xff\0\0\0\0\xff"
      ",\0\0\0\0\1\0\1\0\0\2\2\x44\1\0,\0\0\0\0\2\0\1\0\0\2\2\x44\x0a\0;"s);
  EXPECT_TRUE(Near(RunOp("DecodeImage", {file}, {{"expand_animations", false}}),
                   Make<uint8_t>({1, 2, 3}, {255, 0, 0, 0, 0, 0})));
}

// Blocks of 16 pixels are compressed independently, and a crop smooths no colours across its sides.
TEST(OddFiles, JpegCropIsDecodedFromItsOwnColumns) {
  const Tensor image = Noise(32, 64), part = RunOp("Slice", {image, Vec({0, 16, 0}), Vec({32, 32, 3})});
  EXPECT_TRUE(Near(RunOp("DecodeAndCropJpeg", {Tensor(Encoded("EncodeJpeg", image)), Vec({0, 16, 32, 32})}),
                   RunOp("DecodeJpeg", {Tensor(Encoded("EncodeJpeg", part))})));
}

TEST(OddFiles, TruncatedJpegEndsInBlackIfEnoughIsThere) {
  const std::string file = Encoded("EncodeJpeg", Noise(128, 32));
  const Tensor whole = RunOp("DecodeJpeg", {Tensor(file)}), cut(file.substr(0, file.size() * 6 / 10));
  EXPECT_EQ(CodeOf("DecodeJpeg", {cut}), kInvalid);
  EXPECT_EQ(CodeOf("DecodeJpeg", {cut}, {{"acceptable_fraction", 0.9}}), kInvalid);
  const Tensor pixels = RunOp("DecodeJpeg", {cut}, {{"acceptable_fraction", 0.3}});
  EXPECT_TRUE(Near(pixels.Slice(0, 48), whole.Slice(0, 48)));
  EXPECT_TRUE(Near(pixels.Slice(80, 128), Zeros(DT_UINT8, {48, 32, 3})));
}

TEST(OddFiles, RecoveringAJpegKeepsItsStartAndEndsWhereverItIsCut) {
  const std::string file = Encoded("EncodeJpeg", Noise(64, 16));
  const Attrs recover{{"try_recover_truncated", true}};
  const Tensor whole = RunOp("DecodeJpeg", {Tensor(file)});
  for (size_t size = file.size() * 3 / 4; size < file.size(); size += 7) {
    for (const char* padding : {"", "\xff"}) {
      const Tensor pixels = RunOp("DecodeJpeg", {Tensor(file.substr(0, size) + padding)}, recover);
      ASSERT_TRUE(Near(pixels.Slice(0, 15), whole.Slice(0, 15))) << size;
    }
  }
  EXPECT_EQ(CodeOf("DecodeJpeg", {Tensor(file.substr(0, 21))}, recover), kInvalid);
}

// Recorded from TensorFlow 2.19.1.
TEST(ResizeBicubicGrad, MultipliesInTheTypeOfTheImage) {
  const Tensor gradient =
      RunOp("ResizeBicubicGrad", {Make<float>({1, 1, 2, 1}, {0.3f, 0.7f}), Zeros(DT_DOUBLE, {1, 2, 3, 1})},
            {{"half_pixel_centers", true}});
  EXPECT_TRUE(Near(gradient.SubSlice(0).SubSlice(0),
                   Make<double>({3, 1}, {0.11386862008417725, 0.10583941638469696, 0.2802919700503838}), 1e-14));
}

}  // namespace
}  // namespace runnel::test
