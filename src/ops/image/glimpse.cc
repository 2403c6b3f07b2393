// ExtractGlimpse: a window of each image, with noise where it reaches beyond the edges.

#include <algorithm>
#include <cmath>
#include <random>

#include "ops/image/image.h"

namespace runnel::image {
namespace {

enum class Noise : uint8_t { kZero, kUniform, kGaussian };

Noise NoiseOf(const Attrs& attrs) {
  const std::string& name = attrs.String("noise");
  const bool uniform = attrs.Bool("uniform_noise");
  if (name == "uniform" || (name.empty() && uniform)) return Noise::kUniform;
  Require(!uniform, "uniform_noise must be false when noise is '{}'", name);
  if (name == "zero") return Noise::kZero;
  Require(name.empty() || name == "gaussian", "noise is '{}', but must be uniform, gaussian or zero", name);
  return Noise::kGaussian;
}

void GlimpseShape(ShapeContext& c) {
  const Shape images = c.input(0, 4), size = SizeInput(c, 1, 0);
  NoiseOf(c.attrs());
  c.set_output(0, {MergeShapes(c.input(2), {images[0], 2})[0], size[0], size[1], images[3]});
}

// Fills one channel of a glimpse with noise that has the range, and if Gaussian the moments, of the image's channel.
void FillNoise(Noise noise, const float* image, const ImageDims& from, float* glimpse, const ImageDims& to,
               std::minstd_rand& random) {
  float low = image[0], high = image[0];
  double sum = 0, squares = 0;
  for (int64_t i = 0; i < from.image_size(); i += from.channels) {
    low = std::min(low, image[i]);
    high = std::max(high, image[i]);
    sum += image[i];
    squares += static_cast<double>(image[i]) * image[i];
  }
  const auto pixels = static_cast<double>(from.height * from.width);
  const double mean = sum / pixels, deviation = std::sqrt(std::max(squares / pixels - mean * mean, 0.0));
  std::uniform_real_distribution<double> uniform;
  std::normal_distribution<double> normal;
  for (int64_t i = 0; i < to.image_size(); i += to.channels) {
    const double value =
        noise == Noise::kUniform ? low + (high - low) * uniform(random) : mean + deviation * normal(random);
    glimpse[i] = std::min(std::max(static_cast<float>(value), low), high);
  }
}

void ExtractGlimpse(KernelContext& k) {
  const ImageDims from(k.input(0).shape()), to(k.output_shape(0));
  SetZero(k.output(0));
  if (k.input(0).NumElements() == 0 || k.output(0).NumElements() == 0) return;
  const bool centered = k.attrs().Bool("centered"), normalized = k.attrs().Bool("normalized");
  const bool first_version = k.op() == "ExtractGlimpse";
  const auto corner = [&](float offset, int64_t size, int64_t window) {
    const auto length = static_cast<float>(size);
    if (normalized) offset *= length;
    if (centered) offset = (first_version || normalized ? offset / 2 : offset) + length / 2;
    if (first_version || (centered && normalized)) offset -= static_cast<float>(window) / 2;
    return TruncateCoordinate(offset);
  };
  const Noise noise = NoiseOf(k.attrs());
  std::minstd_rand random(noise == Noise::kZero ? 1 : std::random_device()());
  const float *in = k.input(0).base<float>(), *offsets = k.input(2).base<float>();
  float* out = k.output(0).base<float>();
  for (int64_t image = 0; image < to.batch; ++image) {
    const int64_t top = corner(offsets[2 * image], from.height, to.height);
    const int64_t left = corner(offsets[2 * image + 1], from.width, to.width);
    const bool overhangs = top < 0 || left < 0 || top + to.height > from.height || left + to.width > from.width;
    for (int64_t c = 0; overhangs && noise != Noise::kZero && c < to.channels; ++c) {
      FillNoise(noise, in + from.Offset(image, 0, 0) + c, from, out + to.Offset(image, 0, 0) + c, to, random);
    }
    const int64_t x = std::max<int64_t>(left, 0), width = std::min(left + to.width, from.width) - x;
    for (int64_t y = std::max<int64_t>(top, 0); width > 0 && y < std::min(top + to.height, from.height); ++y) {
      std::copy_n(in + from.Offset(image, y, x), width * to.channels, out + to.Offset(image, y - top, x - left));
    }
  }
}

const OpRecord kOps[] = {
    {.name = "ExtractGlimpse", .shape = GlimpseShape, .run = ExtractGlimpse, .gradient = ZeroGradient},
    {.name = "ExtractGlimpseV2", .shape = GlimpseShape, .run = ExtractGlimpse},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::image
