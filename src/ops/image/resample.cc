// Resizes by separable filters. Each axis is a sparse matrix, and the gradient of a resize applies its transpose.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "ops/image/bilinear.h"
#include "ops/image/image.h"
#include "ops/math/casts.h"
#include "ops/with.h"
#include "simd/vectorized.h"

namespace runnel::image {
namespace {

struct Tap {
  int64_t source;
  float weight;
};

// For each pixel of a new axis, the pixels of the old one that make it.
class Filter {
 public:
  void Add(int64_t source, float weight) { taps_.push_back({source, weight}); }
  void EndPixel() { starts_.push_back(taps_.size()); }
  // Ends a pixel with its weights scaled to sum to one, or with none if they cancel.
  void EndNormalizedPixel() {
    float total = 0;
    for (size_t i = starts_.back(); i < taps_.size(); ++i) total += taps_[i].weight;
    if (!(std::abs(total) >= 1000 * std::numeric_limits<float>::min())) taps_.resize(starts_.back());
    for (size_t i = starts_.back(); i < taps_.size(); ++i) taps_[i].weight *= 1 / total;
    EndPixel();
  }

  Span<const Tap> operator[](size_t pixel) const {
    return {taps_.data() + starts_[pixel], starts_[pixel + 1] - starts_[pixel]};
  }
  int64_t num_taps() const { return static_cast<int64_t>(taps_.size()); }

  Filter Transposed(int64_t sources) const {
    Filter result;
    result.taps_.resize(taps_.size());
    result.starts_.resize(sources + 1);
    for (const Tap& tap : taps_) ++result.starts_[tap.source + 1];
    for (int64_t i = 0; i < sources; ++i) result.starts_[i + 1] += result.starts_[i];
    std::vector<size_t> next = result.starts_;
    for (size_t pixel = 0; pixel + 1 < starts_.size(); ++pixel) {
      for (const Tap& tap : (*this)[pixel])
        result.taps_[next[tap.source]++] = {static_cast<int64_t>(pixel), tap.weight};
    }
    return result;
  }

 private:
  std::vector<Tap> taps_;
  std::vector<size_t> starts_{0};
};

// Makes the filter of axis 0 (down) or 1 (across) for a resize.
using FilterMaker = Filter (*)(KernelContext& k, int axis, int64_t original_size, int64_t resized_size);

Filter NearestFilter(KernelContext& k, int /*axis*/, int64_t original_size, int64_t resized_size) {
  const AxisMap map(k.attrs(), original_size, resized_size);
  Filter filter;
  for (int64_t i = 0; i < resized_size; ++i) {
    filter.Add(map.Nearest(i), 1);
    filter.EndPixel();
  }
  return filter;
}

Filter BilinearFilter(KernelContext& k, int /*axis*/, int64_t original_size, int64_t resized_size) {
  const AxisMap map(k.attrs(), original_size, resized_size);
  Filter filter;
  for (int64_t i = 0; i < resized_size; ++i) {
    const Sample sample = Sample::At(map.Position(i), original_size);
    filter.Add(sample.lower, 1 - sample.fraction);
    filter.Add(sample.upper, sample.fraction);
    filter.EndPixel();
  }
  return filter;
}

// Keys's cubic convolution kernel with slope `a` at distance 1.
float Cubic(double x, double a) {
  if (x >= 2) return 0;
  return static_cast<float>(x > 1 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : ((a + 2) * x - (a + 3)) * x * x + 1);
}

Filter BicubicFilter(KernelContext& k, int /*axis*/, int64_t original_size, int64_t resized_size) {
  // TensorFlow reads its weights from a table with this many steps a pixel.
  constexpr float kSteps = 1024;
  const AxisMap map(k.attrs(), original_size, resized_size);
  const bool half_pixel = map.half_pixel_centers();
  Filter filter;
  for (int64_t i = 0; i < resized_size; ++i) {
    const float position = map.Position(i), below = std::floor(position);
    const float fraction = std::rint((position - below) * kSteps) / kSteps;
    for (int step = -1; step <= 2; ++step) {
      const int64_t source = static_cast<int64_t>(below) + step;
      const int64_t inside = std::clamp<int64_t>(source, 0, original_size - 1);
      if (half_pixel && inside != source) continue;
      filter.Add(inside, Cubic(std::abs(static_cast<float>(step) - fraction), half_pixel ? -0.5 : -0.75));
    }
    half_pixel ? filter.EndNormalizedPixel() : filter.EndPixel();
  }
  return filter;
}

Filter AreaFilter(KernelContext& k, int /*axis*/, int64_t original_size, int64_t resized_size) {
  const float scale = AxisMap(k.attrs(), original_size, resized_size).scale();
  Filter filter;
  for (int64_t i = 0; i < resized_size; ++i) {
    const float begin = static_cast<float>(i) * scale, end = static_cast<float>(i + 1) * scale;
    for (auto source = static_cast<int64_t>(begin); static_cast<float>(source) < end; ++source) {
      const float overlap = std::min(end, static_cast<float>(source + 1)) - std::max(begin, static_cast<float>(source));
      filter.Add(std::min(source, original_size - 1), overlap);
    }
    if (begin == end) filter.Add(std::min(static_cast<int64_t>(begin), original_size - 1), 1);
    filter.EndNormalizedPixel();
  }
  return filter;
}

template <int kRadius>
float Lanczos(float x) {
  if (x > kRadius) return 0;
  if (x <= 1e-3f) return 1;
  const float angle = std::numbers::pi_v<float> * x;
  return kRadius * std::sin(angle) * std::sin(angle / kRadius) / (angle * angle);
}

float Mitchell(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-7.0f / 18 * x + 2) * x - 10.0f / 3) * x + 16.0f / 9 : (7.0f / 6 * x - 2) * x * x + 8.0f / 9;
}

struct SamplingKernel {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

constexpr SamplingKernel kSamplingKernels[] = {
    {"lanczos1", 1, Lanczos<1>},
    {"lanczos3", 3, Lanczos<3>},
    {"lanczos5", 5, Lanczos<5>},
    {"gaussian", 1.5f, [](float x) { return x < 1.5f ? std::exp(-2 * x * x) : 0.0f; }},
    {"box", 1, [](float x) { return x == 0.5f ? 0.5f : static_cast<float>(x < 0.5f); }},
    {"triangle", 1, [](float x) { return std::max(1 - x, 0.0f); }},
    {"keyscubic", 2, [](float x) { return Cubic(x, -0.5f); }},
    {"mitchellcubic", 2, Mitchell},
};

SamplingKernel FindSamplingKernel(std::string name) {
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  for (const SamplingKernel& kernel : kSamplingKernels) {
    if (kernel.name == name) return kernel;
  }
  Reject(
      "kernel_type is '{}', but must be lanczos1, lanczos3, lanczos5, gaussian, box, triangle, keyscubic or "
      "mitchellcubic",
      name);
}

Filter ScaleAndTranslateFilter(KernelContext& k, int axis, int64_t original_size, int64_t resized_size) {
  const SamplingKernel kernel = FindSamplingKernel(k.attrs().String("kernel_type"));
  const float scale = k.input(2).values<float>()[axis], translation = k.input(3).values<float>()[axis];
  Require(scale > 0, "the scale must be positive, but is {}", scale);
  const float step = 1 / scale, origin = -step * translation;
  const float stretch = k.attrs().Bool("antialias") ? std::max(step, 1.0f) : 1.0f, reach = kernel.radius * stretch;
  const auto size = static_cast<float>(original_size);
  const auto inside = [&](float at) {
    return std::min(static_cast<int64_t>(std::clamp(at, 0.f, size)), original_size - 1);
  };
  Filter filter;
  for (int64_t i = 0; i < resized_size; ++i) {
    const float center = (static_cast<float>(i) + 0.5f) * step + origin;
    if (center >= 0 && center <= size) {
      const int64_t last = inside(std::floor(center + reach - 0.5f));
      for (int64_t source = inside(std::ceil(center - reach - 0.5f)); source <= last; ++source) {
        filter.Add(source, kernel.weight(std::abs((static_cast<float>(source) + 0.5f - center) * (1 / stretch))));
      }
    }
    filter.EndNormalizedPixel();
  }
  return filter;
}

// kCount vectors, or single elements, of the weighted sum of arrays that start `stride` apart.
template <class V, int kCount, class T>
void SumTaps(Span<const Tap> taps, const T* from, int64_t stride, T* to) {
  constexpr int64_t kLanes = sizeof(V) / sizeof(T);
  V sums[kCount] = {};
  for (const Tap& tap : taps) {
#pragma GCC unroll 4
    for (int v = 0; v < kCount; ++v) sums[v] += simd::Load<V>(from + tap.source * stride + v * kLanes) * T{tap.weight};
  }
#pragma GCC unroll 4
  for (int v = 0; v < kCount; ++v) simd::Store(to + v * kLanes, sums[v]);
}

// The same for whole arrays of `size` elements, which lie one after another.
template <int kBytes, class T>
void SumArrays(Span<const Tap> taps, const T* from, int64_t size, T* to) {
  constexpr int64_t kStep = 4 * kBytes / sizeof(T);
  const int64_t most = size / kStep * kStep;
  for (int64_t i = 0; i < most; i += kStep) SumTaps<simd::Vector<T, kBytes>, 4>(taps, from + i, size, to + i);
  simd::ForVectors<T, kBytes>(size - most,
                              [=]<class V>(int64_t i) { SumTaps<V, 1>(taps, from + most + i, size, to + most + i); });
}

template <class T>
void ApplyFilters(ThreadPool& pool, const Tensor& input, const Filter& down, const Filter& across, Tensor& output) {
  const ImageDims from(input.shape()), to(output.shape());
  const int64_t cost = down.num_taps() * from.row_size() / (4 * to.height) + across.num_taps() * (to.channels / 4 + 2);
  pool.For(to.batch * to.height, cost, [&](int64_t begin, int64_t end) {
    // A pixel of 2 to 4 channels is one vector, which runs over into the next pixel or into this slack.
    std::vector<T> room(from.row_size() + 4);
    const int64_t quads = to.channels > 1 && to.channels <= 4 ? to.width - 1 : 0;
    for (int64_t y = begin; y < end; ++y) {
      simd::Vectorized([=, &across, taps = down[y % to.height],
                        image = input.base<T>() + from.Offset(y / to.height, 0, 0), blend = room.data(),
                        row = output.base<T>() + y * to.row_size()]<int kBytes>() {
        SumArrays<kBytes>(taps, image, from.row_size(), blend);
        for (int64_t x = 0; x < quads; ++x)
          SumTaps<simd::Vector<T, 4 * sizeof(T)>, 1>(across[x], blend, to.channels, row + x * to.channels);
        for (int64_t x = quads; x < to.width; ++x)
          SumArrays<kBytes>(across[x], blend, to.channels, row + x * to.channels);
      });
    }
  });
}

// For a gradient in floats of an image in doubles. The sums are doubles, and the products are of type Product.
template <class Product>
void SumProducts(const Tensor& input, const Filter& down, const Filter& across, Tensor& output) {
  const ImageDims from(input.shape()), to(output.shape());
  SetZero(output);
  for (int64_t at = 0; at < to.batch * to.height * to.width; ++at) {
    double* pixel = output.base<double>() + at * to.channels;
    for (const Tap& row : down[at / to.width % to.height]) {
      for (const Tap& column : across[at % to.width]) {
        const float* in = input.base<float>() + from.Offset(at / to.width / to.height, row.source, column.source);
        for (int64_t c = 0; c < to.channels; ++c) pixel[c] += Product{in[c]} * row.weight * column.weight;
      }
    }
  }
}

// Resizes input 0 into output 0 or, if `backward`, takes a gradient from the resized to the original size.
void Resample(KernelContext& k, FilterMaker make, bool backward) {
  if (k.input(0).NumElements() == 0 || k.output(0).NumElements() == 0) return SetZero(k.output(0));
  const auto filter = [&](int axis) {
    const int64_t from = k.input(0).dim_size(axis + 1), to = k.output_shape(0)[axis + 1];
    return backward ? make(k, axis, to, from).Transposed(to) : make(k, axis, from, to);
  };
  const DataType result = k.output(0).dtype();
  if (result == DT_DOUBLE && k.input(0).dtype() == DT_FLOAT) {
    // As in TensorFlow.
    const auto sum = make == BicubicFilter ? SumProducts<double> : SumProducts<float>;
    return sum(k.input(0), filter(0), filter(1), k.output(0));
  }
  const DataType type = result == DT_DOUBLE || result == DT_INT32 ? DT_DOUBLE : DT_FLOAT;
  const Tensor input = ParallelCast(k.pool(), k.input(0), type);
  FillOutputAs(k, 0, type, [&](Tensor& output) {
    Dispatch(kFloatTypes, type, [&]<class T>() { ApplyFilters<T>(k.pool(), input, filter(0), filter(1), output); });
  });
}

template <FilterMaker kMake>
void Forward(KernelContext& k) {
  Resample(k, kMake, false);
}

template <FilterMaker kMake>
void Backward(KernelContext& k) {
  Resample(k, kMake, true);
}

// Inputs 0 and 1 are a gradient and the original images.
void ResizeGradShape(ShapeContext& c) {
  const Shape gradient = c.input(0, 4), original = c.input(1, 4);
  c.set_output(0, {MergeDims(gradient[0], original[0]), original[1], original[2], MergeDims(gradient[3], original[3])});
}

void NearestGradShape(ShapeContext& c) {
  const Shape gradient = c.input(0, 4), size = SizeInput(c, 1);
  c.set_output(0, {gradient[0], size[0], size[1], gradient[3]});
}

template <void (*kRule)(ShapeContext&)>
void WithScaleAndTranslation(ShapeContext& c) {
  kRule(c);
  for (const int i : {2, 3}) MergeShapes(c.input(i), {2});
}

void BicubicGradient(GradientContext& g) {
  const DataType type = g.type(g.input(0));
  if (type != DT_FLOAT && type != DT_DOUBLE) return;
  g.set(0, g.Op("ResizeBicubicGrad", {g.grad(), g.input(0)}, g.attrs().Only({"align_corners", "half_pixel_centers"})));
}

void ScaleAndTranslateGradient(GradientContext& g) {
  const DataType type = g.type(g.input(0));
  if (!DataTypeIsFloating(type)) return;
  const Expr gradient = g.Op("ScaleAndTranslateGrad", {g.grad(), g.Cast(g.input(0), DT_FLOAT), g.input(2), g.input(3)},
                             g.attrs().Only({"kernel_type", "antialias"}));
  g.set(0, g.Cast(gradient, type));
}

// These ops are linear, and the transposes of their resizes.
void ResizeGradGradient(GradientContext& g, std::string_view resize) {
  const Expr size = g.Op("Slice", {g.ShapeOf(g.input(0)), g.Ints({1}), g.Ints({2})});
  g.set(0, g.Op(resize, {g.grad(), size}, g.attrs().Only({"align_corners", "half_pixel_centers"})));
}

const OpRecord kOps[] = {
    {.name = "ResizeArea", .shape = ResizeShape, .run = Forward<AreaFilter>},
    {.name = "ResizeBicubic", .shape = ResizeShape, .run = Forward<BicubicFilter>, .gradient = BicubicGradient},
    {.name = "ResizeBicubicGrad",
     .shape = ResizeGradShape,
     .run = Backward<BicubicFilter>,
     .gradient = Paired<ResizeGradGradient, "ResizeBicubic">},
    {.name = "ResizeBilinearGrad",
     .shape = ResizeGradShape,
     .run = Backward<BilinearFilter>,
     .gradient = Paired<ResizeGradGradient, "ResizeBilinear">},
    {.name = "ResizeNearestNeighborGrad",
     .shape = NearestGradShape,
     .run = Backward<NearestFilter>,
     .gradient = Paired<ResizeGradGradient, "ResizeNearestNeighbor">},
    {.name = "ScaleAndTranslate",
     .shape = WithScaleAndTranslation<ResizeShape>,
     .run = Forward<ScaleAndTranslateFilter>,
     .gradient = ScaleAndTranslateGradient},
    {.name = "ScaleAndTranslateGrad",
     .shape = WithScaleAndTranslation<ResizeGradShape>,
     .run = Backward<ScaleAndTranslateFilter>},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::image
