// Colour spaces, and adjustments of contrast, hue and saturation.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/op.h"
#include "simd/short_vector.h"

namespace runnel::image {
namespace {

template <class T>
using Pixel = std::array<T, 3>;

// What hue, saturation and value are made from.
template <class T>
struct Chroma {
  static Chroma Of(const Pixel<T>& rgb) {
    const auto [r, g, b] = rgb;
    const T top = std::max({r, g, b}), range = top - std::min({r, g, b});
    if (!(range > 0)) return {0, range, top};
    const T sixths = r == top ? (g - b) / range : g == top ? (b - r) / range + 2 : (r - g) / range + 4;
    return {(sixths < 0 ? sixths + 6 : sixths) / 6, range, top};
  }
  T saturation() const { return top > 0 ? range / top : 0; }
  Pixel<T> ToRgb() const {
    const auto level = [&](T share) { return top - range * (1 - std::clamp<T>(share, 0, 1)); };
    return {level(std::abs(6 * hue - 3) - 1), level(2 - std::abs(6 * hue - 2)), level(2 - std::abs(6 * hue - 4))};
  }

  T hue, range, top;
};

template <class T, class Change>
void ChangePixels(KernelContext& k, const Change& change) {
  const T* in = k.input(0).base<T>();
  T* out = k.output(0).base<T>();
  k.pool().For(k.input(0).NumElements() / 3, 30, [&](int64_t begin, int64_t end) {
    for (int64_t i = 3 * begin; i < 3 * end; i += 3) {
      const Pixel<T> pixel = change(Pixel<T>{in[i], in[i + 1], in[i + 2]});
      std::copy(pixel.begin(), pixel.end(), out + i);
    }
  });
}

void RgbToHsv(KernelContext& k) {
  Dispatch(kFloatTypes, k.input(0).dtype(), [&]<class T>() {
    ChangePixels<T>(k, [](const Pixel<T>& rgb) {
      const auto chroma = Chroma<T>::Of(rgb);
      return Pixel<T>{chroma.hue, chroma.saturation(), chroma.top};
    });
  });
}

void HsvToRgb(KernelContext& k) {
  Dispatch(kFloatTypes, k.input(0).dtype(), [&]<class T>() {
    ChangePixels<T>(k, [](const Pixel<T>& hsv) { return Chroma<T>{hsv[0], hsv[1] * hsv[2], hsv[2]}.ToRgb(); });
  });
}

// The largest and the smallest channel keep their values exactly, and may only change places.
void AdjustHue(KernelContext& k) {
  // The channels from largest to smallest, in each sixth of the circle of hues.
  static constexpr std::array<int, 3> kOrders[] = {{0, 1, 2}, {1, 0, 2}, {1, 2, 0}, {2, 1, 0}, {2, 0, 1}, {0, 2, 1}};
  const float delta = k.input(1).item<float>();
  Require(std::isfinite(delta), "delta must be finite, but is {}", delta);
  const float turn = std::fmod(delta, 1.0f);
  ChangePixels<float>(k, [&](const Pixel<float>& rgb) {
    const auto [r, g, b] = rgb;
    const int from = r < g ? (b < r ? 1 : b > g ? 3 : 2) : (b < g ? 0 : b > r ? 4 : 5);
    const float top = rgb[kOrders[from][0]], middle = rgb[kOrders[from][1]], bottom = rgb[kOrders[from][2]];
    const auto along = [](int sixth, float share) { return sixth % 2 == 0 ? share : 1 - share; };
    float hue = std::fma(turn, 6.0f, static_cast<float>(from) + along(from, (middle - bottom) / (top - bottom)));
    if (std::isnan(hue)) return rgb;
    if (hue < 0) hue += 6;
    while (hue >= 6) hue -= 6;
    const int to = static_cast<int>(hue);
    Pixel<float> result;
    result[kOrders[to][0]] = top;
    result[kOrders[to][1]] = std::fma(along(to, hue - static_cast<float>(to)), top - bottom, bottom);
    result[kOrders[to][2]] = bottom;
    return result;
  });
}

void AdjustSaturation(KernelContext& k) {
  const float scale = k.input(1).item<float>();
  ChangePixels<float>(k, [&](const Pixel<float>& rgb) {
    auto chroma = Chroma<float>::Of(rgb);
    chroma.range = std::clamp(chroma.saturation() * scale, 0.0f, 1.0f) * chroma.top;
    return chroma.ToRgb();
  });
}

// Stretches each channel of each image about its mean.
void AdjustContrast(KernelContext& k) {
  const Tensor images = CastTo(k.input(0), DT_FLOAT);
  float* const result = k.output(0).base<float>();
  if (images.NumElements() == 0) return;
  const int64_t channels = images.dim_size(-1), size = images.shape().Sub(-3).num_elements();
  const float factor = k.input(1).item<float>(), infinity = std::numeric_limits<float>::infinity();
  const float low = k.num_inputs() > 2 ? k.input(2).item<float>() : -infinity;
  const float high = k.num_inputs() > 2 ? k.input(3).item<float>() : infinity;
  const int64_t pixels = size / channels;
  k.pool().For(images.NumElements() / size, 4 * size, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      const float* in = images.base<float>() + image * size;
      float* out = result + image * size;
      // Adding one half to the other again and again keeps the sums accurate.
      std::copy_n(in, size, out);
      for (int64_t left = pixels; left > 1; left -= left / 2) {
        simd::AddScaled(out, out + (left - left / 2) * channels, 1.0f, left / 2 * channels);
      }
      std::vector<float> means(channels);
      for (int64_t c = 0; c < channels; ++c) means[c] = out[c] * (1 / static_cast<float>(pixels));
      for (int64_t i = 0; i < size; i += channels) {
        for (int64_t c = 0; c < channels; ++c) {
          const auto stretched = static_cast<float>((in[i + c] - means[c]) * double{factor} + means[c]);
          out[i + c] = std::max(std::min(stretched, high), low);
        }
      }
    }
  });
}

void ContrastShape(ShapeContext& c) {
  for (int i = 1; i < c.num_inputs(); ++i) c.input(i, 0);
  c.set_output(0, c.input_at_least(0, 3));
}

void ColorShape(ShapeContext& c) {
  const bool adjusts = c.num_inputs() > 1;
  if (adjusts) c.input(1, 0);
  Shape shape = c.input_at_least(0, adjusts ? 3 : 1);
  Require(shape[-1] == 3 || shape[-1] == kUnknownDim, "the images must have 3 channels, but have shape {}", shape);
  shape.set_dim(shape.rank() - 1, 3);
  c.set_output(0, shape);
}

void RgbToHsvGradient(GradientContext& g) {
  const Expr rgb = g.input(0), last = g.Int(-1);
  const auto split = [&](Expr x) { return g.Ops("Split", {last, x}, {{"num_split", 3}}); };
  const auto rotate = [&](Expr x, int by) { return g.Op("Roll", {x, g.Int(by), last}); };
  // One in the channel that `op` picks.
  const auto mark = [&](std::string_view op) {
    const DataType type = g.type(rgb);
    return g.Op("OneHot", {g.Op(op, {rgb, last}), g.Int(3), g.Scalar(1, type), g.Scalar(0, type)});
  };
  const auto sum = [&](Expr x) { return g.Op("Sum", {x, last}, {{"keep_dims", true}}); };
  const auto over = [&](Expr a, Expr b) { return g.Op("DivNoNan", {a, b}); };
  const std::vector<Expr> grads = split(g.grad());
  const Expr d_top = mark("ArgMax"), d_range = d_top - mark("ArgMin"), d_gap = rotate(d_top, 1) - rotate(d_top, -1);
  const Expr top = sum(rgb * d_top), range = sum(rgb * d_range), gap = sum(rgb * d_gap);
  const Expr d_hue = over(d_gap - over(gap, range) * d_range, 6.0 * range);
  const Expr d_saturation = over(d_range - over(range, top) * d_top, top);
  g.set(0, grads[0] * d_hue + grads[1] * d_saturation + grads[2] * d_top);
}

void ContrastGradient(GradientContext& g) {
  const auto mean = [&](Expr x) { return g.Op("Mean", {x, g.Ints({-3, -2})}, {{"keep_dims", true}}); };
  const Expr factor = g.Cast(g.input(1), g.type(g.input(0)));
  g.set(0, factor * g.grad() + (1.0 - factor) * mean(g.grad()));
  g.set(1, g.Cast(g.Unbroadcast(g.grad() * (g.input(0) - mean(g.input(0))), factor), DT_FLOAT));
}

const OpRecord kOps[] = {
    {.name = "RGBToHSV", .shape = ColorShape, .run = RgbToHsv, .gradient = RgbToHsvGradient, .flags = kHalfViaFloat},
    {.name = "HSVToRGB", .shape = ColorShape, .run = HsvToRgb, .gradient = ZeroGradient, .flags = kHalfViaFloat},
    {.name = "AdjustHue", .shape = ColorShape, .run = AdjustHue, .flags = kHalfViaFloat},
    {.name = "AdjustSaturation", .shape = ColorShape, .run = AdjustSaturation, .flags = kHalfViaFloat},
    {.name = "AdjustContrast", .shape = ContrastShape, .run = AdjustContrast},
    {.name = "AdjustContrastv2",
     .shape = ContrastShape,
     .run = AdjustContrast,
     .gradient = ContrastGradient,
     .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::image
