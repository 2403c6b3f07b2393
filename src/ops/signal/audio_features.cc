// AudioSpectrogram and Mfcc. Both work in double, since logarithms magnify the rounding noise of quiet bins.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <numbers>
#include <vector>

#include "ops/op.h"
#include "ops/signal/fft.h"
#include "simd/short_vector.h"

namespace runnel::signal {
namespace {

int64_t FftLength(int64_t window) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window))); }

void SpectrogramShape(ShapeContext& c) {
  const Shape audio = c.input(0, 2);
  const int64_t window = c.attrs().Int("window_size"), stride = c.attrs().Int("stride");
  Require(window > 1 && window <= std::numeric_limits<int32_t>::max(), "window_size must be in [2, 2^31), but is {}",
          window);
  Require(stride > 0, "stride must be positive, but is {}", stride);
  const int64_t frames = audio[0] >= window ? 1 + (audio[0] - window) / stride : std::min<int64_t>(audio[0], 0);
  c.set_output(0, {audio[1], frames, FftLength(window) / 2 + 1});
}

Kernel PrepareSpectrogram(KernelContext& context) {
  const Shape& shape = context.output_shape(0);
  if (shape.num_elements() == 0) return [](KernelContext& k) { k.output(0); };
  const int64_t channels = shape[0], frames = shape[1], bins = shape[2];
  const int64_t size = context.attrs().Int("window_size"), stride = context.attrs().Int("stride");
  const bool squared = context.attrs().Bool("magnitude_squared");
  std::vector<double> hann(size);
  for (int64_t i = 0; i < size; ++i) {
    hann[i] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(size));
  }
  const auto fft = std::make_shared<const Fft<double>>(FftKind::kRealForward, FftLength(size));
  // A task takes as many frames as one vector holds, from window to magnitudes, while they are in the cache.
  constexpr int64_t kFrames = simd::kShortLanes<double>;
  const int64_t fft_scratch = fft->ScratchSize({kFrames, size, 1});
  const int64_t scratch_size = fft_scratch + kFrames * (size + 2 * bins);
  return [=](KernelContext& k) {
    const float* audio = k.input(0).base<float>();
    float* out = k.output(0).base<float>();
    const int64_t total = channels * frames;
    ThreadPool& pool =
        k.pool().WorthSplitting(30.0 * static_cast<double>(total * bins)) ? k.pool() : ThreadPool::Serial();
    double* scratch = k.Scratch<double>(scratch_size * pool.threads());
    pool.Run((total + kFrames - 1) / kFrames, [&](int64_t task, int worker) {
      double* own = scratch + worker * scratch_size;
      double *windowed = own + fft_scratch, *spectrum = windowed + kFrames * size;
      const int64_t first = task * kFrames, count = std::min(kFrames, total - first);
      for (int64_t n = 0; n < count; ++n) {
        const float* samples = audio + (first + n) % frames * stride * channels + (first + n) / frames;
        for (int64_t i = 0; i < size; ++i) windowed[n * size + i] = samples[i * channels] * hann[i];
      }
      fft->Run(ThreadPool::Serial(), {count, size, 1}, windowed, spectrum, own);
      for (int64_t i = 0; i < count * bins; ++i) {
        const auto power =
            static_cast<float>(spectrum[2 * i] * spectrum[2 * i] + spectrum[2 * i + 1] * spectrum[2 * i + 1]);
        out[first * bins + i] = squared ? power : std::sqrt(power);
      }
    });
  };
}

void MfccShape(ShapeContext& c) {
  // Far above the few dozen that features use, and low enough that the table of cosines stays small.
  constexpr int64_t kMostBands = 4096;
  const Shape spectrogram = c.input(0, 3);
  c.input(1, 0);
  const int64_t bands = c.attrs().Int("filterbank_channel_count"), count = c.attrs().Int("dct_coefficient_count");
  Require(bands > 0 && bands <= kMostBands, "filterbank_channel_count must be in [1, {}], but is {}", kMostBands,
          bands);
  Require(count > 0 && count <= bands, "dct_coefficient_count must be in [1, {}], but is {}", bands, count);
  c.set_output(0, {spectrogram[0], spectrogram[1], count});
}

double Mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

// Triangular bands, evenly spaced in mel. The bins between two neighbouring peaks are shared between those two bands.
class MelBands {
 public:
  MelBands(const Attrs& attrs, int64_t bins, int64_t sample_rate) {
    const double low = attrs.Float("lower_frequency_limit"), high = attrs.Float("upper_frequency_limit");
    Require(sample_rate > 0, "sample_rate must be positive, but is {}", sample_rate);
    Require(bins > 1, "the spectrogram must have at least 2 bins, but has {}", bins);
    Require(low >= 0 && high > low, "the frequency limits must rise from zero or more, but are {} and {}", low, high);
    const double bin_width = 0.5 * static_cast<double>(sample_rate) / static_cast<double>(bins - 1);
    if (high / bin_width >= static_cast<double>(bins)) return;
    const int64_t bands = attrs.Int("filterbank_channel_count"), last = static_cast<int64_t>(high / bin_width);
    const double spacing = (Mel(high) - Mel(low)) / static_cast<double>(bands + 1);
    int64_t bin = first_bin_ = static_cast<int64_t>(1.5 + low / bin_width);
    for (int64_t band = 0; band <= bands; ++band) {
      const double peak = Mel(low) + spacing * static_cast<double>(band + 1);
      for (; bin <= last; ++bin) {
        const double mel = Mel(static_cast<double>(bin) * bin_width);
        if (mel > peak && band < bands) break;
        falling_.push_back((peak - mel) / spacing);
      }
      ends_.push_back(falling_.size());
    }
  }

  // False if the bands reach beyond the spectrum.
  bool fit() const { return !ends_.empty(); }

  // Calls take(band, magnitude) for each band of a spectrum of squared magnitudes.
  template <class Take>
  void Apply(const float* powers, const Take& take) const {
    double rising = 0;
    for (size_t band = 0, i = 0; band < ends_.size(); ++band) {
      double total = 0, fall = 0;
      for (; i < ends_[band]; ++i) {
        const double magnitude = std::sqrt(powers[first_bin_ + i]);
        total += magnitude;
        fall += magnitude * falling_[i];
      }
      if (band > 0) take(band - 1, rising + fall);
      rising = total - fall;
    }
  }

 private:
  int64_t first_bin_ = 0;
  std::vector<double> falling_;  // For each bin, its weight in the band that peaks below it.
  std::vector<size_t> ends_;     // For each peak, the number of bins up to it.
};

Kernel PrepareMfcc(KernelContext& context) {
  const int64_t bins = context.input(0).dim_size(2), count = context.output_shape(0)[2];
  const int64_t bands = context.attrs().Int("filterbank_channel_count");
  const MelBands mel(context.attrs(), bins, ScalarInt(context.value(1)));
  // TensorFlow gives zeros for an upper limit above half the sample rate, and models may have been trained on them.
  if (!mel.fit()) return [](KernelContext& k) { SetZero(k.output(0)); };
  std::vector<double> cosines(bands * count);
  for (int64_t band = 0; band < bands; ++band) {
    const double step = std::numbers::pi * (static_cast<double>(band) + 0.5) / static_cast<double>(bands);
    for (int64_t i = 0; i < count; ++i) {
      cosines[band * count + i] = std::sqrt(2 / static_cast<double>(bands)) * std::cos(step * static_cast<double>(i));
    }
  }
  return [=](KernelContext& k) {
    constexpr double kFloor = 1e-12;
    const float* powers = k.input(0).base<float>();
    float* out = k.output(0).base<float>();
    k.pool().For(k.output(0).NumElements() / count, 4 * bins + bands * (30 + count), [&](int64_t begin, int64_t end) {
      std::vector<double> sums(count);
      for (int64_t frame = begin; frame < end; ++frame) {
        std::fill(sums.begin(), sums.end(), 0.0);
        mel.Apply(powers + frame * bins, [&](size_t band, double magnitude) {
          simd::AddScaled(sums.data(), &cosines[band * count], std::log(std::max(magnitude, kFloor)), count);
        });
        std::copy(sums.begin(), sums.end(), out + frame * count);
      }
    });
  };
}

const OpRecord kOps[] = {
    {.name = "AudioSpectrogram", .shape = SpectrogramShape, .prepare = PrepareSpectrogram},
    {.name = "Mfcc", .shape = MfccShape, .prepare = PrepareMfcc},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::signal
