// WAV files of 16-bit PCM.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/little_endian.h"
#include "ops/op.h"
#include "simd/short_vector.h"

namespace runnel::signal {
namespace {

constexpr float kFullScale = 32768;
constexpr uint16_t kPcm = 1, kExtensible = 0xfffe;

struct Wav {
  int64_t channels = 0;
  int32_t sample_rate = 0;
  std::string_view samples;
};

void ReadFormat(std::string_view chunk, Wav& wav) {
  auto format = FieldAt<uint16_t>(chunk, 0);
  if (format == kExtensible) format = FieldAt<uint16_t>(chunk, 24);
  const auto bits = FieldAt<uint16_t>(chunk, 14), frame_bytes = FieldAt<uint16_t>(chunk, 12);
  Require(format == kPcm && bits == 16, "the WAV file has format {} with {} bits a sample; convert it to 16-bit PCM",
          format, bits);
  wav.channels = FieldAt<uint16_t>(chunk, 2);
  wav.sample_rate = FieldAt<int32_t>(chunk, 4);
  Require(wav.channels > 0 && frame_bytes == 2 * wav.channels, "the WAV file has {} channels in frames of {} bytes",
          wav.channels, frame_bytes);
}

Wav ParseWav(std::string_view file) {
  Require(file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WAVE",
          "the contents are not a WAV file, which starts with RIFF and WAVE");
  Wav wav;
  for (size_t at = 12; at + 8 <= file.size();) {
    const std::string_view name = file.substr(at, 4);
    const size_t size = FieldAt<uint32_t>(file, at + 4);
    const std::string_view chunk = file.substr(at + 8, size);
    if (name == "fmt ") ReadFormat(chunk, wav);
    if (name == "data") {
      Require(wav.channels > 0, "the WAV file has no format chunk before its samples");
      // A writer that cannot seek, as into a pipe, leaves the largest size in the header.
      Require(chunk.size() == size || size == std::numeric_limits<uint32_t>::max(),
              "the WAV file is cut short: it has {} of {} bytes of samples", chunk.size(), size);
      wav.samples = chunk;
      return wav;
    }
    at += 8 + size + size % 2;
  }
  Reject("the WAV file has no data chunk");
}

void DecodeShape(ShapeContext& c) {
  c.input(0, 0);
  const int64_t samples = c.attrs().Int("desired_samples"), channels = c.attrs().Int("desired_channels");
  Require(samples >= -1 && channels >= -1, "desired_samples and desired_channels must be -1 or more, but are {} and {}",
          samples, channels);
  c.set_output(0, {samples, channels});
  c.set_output(1, TensorShape());
}

void ConvertSamples(std::string_view bytes, int64_t count, float* out) {
  using Short8 = simd::ShortVector<int16_t>;
  using Int8 = int32_t __attribute__((vector_size(32)));
  using Float8 = float __attribute__((vector_size(32)));
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const Int8 wide = __builtin_convertvector(simd::LoadAs<Short8>(&bytes[2 * i]), Int8);
    const Float8 scaled = __builtin_convertvector(wide, Float8) / kFullScale;
    std::memcpy(out + i, &scaled, sizeof scaled);
  }
  for (; i < count; ++i) out[i] = simd::LoadAs<int16_t>(&bytes[2 * i]) / kFullScale;
}

void DecodeWav(KernelContext& k) {
  const Wav wav = ParseWav(k.input(0).item<tstring>());
  const int64_t stored = std::ssize(wav.samples) / (2 * wav.channels);
  const Shape& wanted = k.output_shape(0);
  const int64_t frames = wanted[0] < 0 ? stored : wanted[0], channels = wanted[1] < 0 ? wav.channels : wanted[1];
  float* out = k.output(0, {frames, channels}).base<float>();
  const int64_t kept = std::min(frames, stored);
  if (channels == wav.channels) {
    ConvertSamples(wav.samples, kept * channels, out);
  } else {
    // Extra channels repeat the last.
    for (int64_t i = 0; i < kept * channels; ++i) {
      const int64_t source = i / channels * wav.channels + std::min(i % channels, wav.channels - 1);
      out[i] = simd::LoadAs<int16_t>(&wav.samples[2 * source]) / kFullScale;
    }
  }
  std::fill(out + kept * channels, out + frames * channels, 0.0f);
  *k.output(1).base<int32_t>() = wav.sample_rate;
}

void EncodeShape(ShapeContext& c) {
  c.input(0, 2);
  c.input(1, 0);
  c.set_output(0, TensorShape());
}

void EncodeWav(KernelContext& k) {
  constexpr int64_t kHeaderBytes = 44;
  const Tensor& audio = k.input(0);
  const int64_t channels = audio.dim_size(1), rate = ScalarInt(k.input(1)), bytes = 2 * audio.NumElements();
  Require(rate > 0, "sample_rate must be positive, but is {}", rate);
  Require(channels > 0 && channels <= std::numeric_limits<int16_t>::max(), "a WAV file cannot have {} channels",
          channels);
  Require(kHeaderBytes + bytes <= std::numeric_limits<uint32_t>::max(), "{} samples are too many for a WAV file",
          audio.NumElements());
  tstring& file = *k.output(0).base<tstring>();
  file.resize_uninitialized(kHeaderBytes + bytes);
  char* at = file.mdata();
  const auto text = [&](std::string_view name) { at = std::copy(name.begin(), name.end(), at); };
  const auto number = [&](int64_t value, size_t size) {
    std::memcpy(at, &value, size);
    at += size;
  };
  text("RIFF");
  number(kHeaderBytes - 8 + bytes, 4);
  text("WAVEfmt ");
  number(16, 4);
  number(kPcm, 2);
  number(channels, 2);
  number(rate, 4);
  number(rate * channels * 2, 4);
  number(channels * 2, 2);
  number(16, 2);
  text("data");
  number(bytes, 4);
  for (const float sample : audio.values<float>()) {
    number(std::isnan(sample) ? 0 : std::lround(std::clamp(sample * kFullScale, -kFullScale, kFullScale - 1)), 2);
  }
}

const OpRecord kOps[] = {
    {.name = "DecodeWav", .shape = DecodeShape, .run = DecodeWav},
    {.name = "EncodeWav", .shape = EncodeShape, .run = EncodeWav},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::signal
