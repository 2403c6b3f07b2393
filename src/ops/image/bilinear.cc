#include "ops/image/bilinear.h"

#include <algorithm>

#include "simd/short_vector.h"

namespace runnel::image {
namespace {

using Float4 = simd::ShortVector<float>;

Float4 LoadFour(const float* from) { return simd::LoadAs<Float4>(from); }

Float4 LoadFour(const uint8_t* from) {
  return __builtin_convertvector((simd::ShortVector<int32_t>{from[0], from[1], from[2], from[3]}), Float4);
}

// Pixels go four channels at a time, running over into the next pixel, wherever that stays short of `end`.
template <class T>
void BlendAcross(const T* row, const T* end, Span<const Sample> columns, int64_t channels, float* out) {
  const int64_t last_safe = channels == 1 ? -1 : (end - row) - (channels + 3) / 4 * 4;
  for (const Sample& column : columns) {
    const T* left = row + column.lower * channels;
    const T* right = row + column.upper * channels;
    const float fraction = column.fraction;
    if (right - row <= last_safe) {
      for (int64_t c = 0; c < channels; c += 4) {
        const Float4 a = LoadFour(left + c);
        simd::StoreTo(out + c, a + (LoadFour(right + c) - a) * fraction);
      }
    } else {
      for (int64_t c = 0; c < channels; ++c) {
        const auto a = static_cast<float>(left[c]);
        out[c] = a + (static_cast<float>(right[c]) - a) * fraction;
      }
    }
    out += channels;
  }
}

}  // namespace

Sample Sample::At(float position, int64_t size) {
  auto below = static_cast<int64_t>(position);
  if (static_cast<float>(below) > position) --below;
  const float fraction = position - static_cast<float>(below);
  const auto inside = [&](int64_t at) { return std::clamp<int64_t>(at, 0, size - 1); };
  return {inside(below), inside(fraction > 0 ? below + 1 : below), fraction};
}

Tensor SamplerInput(const Tensor& images) { return images.dtype() == DT_UINT8 ? images : CastTo(images, DT_FLOAT); }

BilinearSampler::BilinearSampler(const Tensor& images, Span<const Sample> columns, float* scratch)
    : images_(images),
      dims_(images.shape()),
      columns_(columns),
      slots_{scratch, scratch + ScratchSize(static_cast<int64_t>(columns.size()), dims_.channels) / 2} {}

int BilinearSampler::SlotOf(int64_t source_row, int keep) {
  if (held_[keep] == source_row) return keep;
  const int slot = 1 - keep;
  if (held_[slot] == source_row) return slot;
  held_[slot] = source_row;
  Dispatch(Types<float, uint8_t>{}, images_.dtype(), [&]<class T>() {
    const T* pixels = images_.base<T>();
    BlendAcross(pixels + source_row * dims_.row_size(), pixels + images_.NumElements(), columns_, dims_.channels,
                slots_[slot]);
  });
  return slot;
}

void BilinearSampler::WriteRow(int64_t image, const Sample& row, float* out) {
  const int64_t first = image * dims_.height;
  const int top_slot = SlotOf(first + row.lower, held_[0] == first + row.upper ? 0 : 1);
  const float* top = slots_[top_slot];
  const float* bottom = slots_[SlotOf(first + row.upper, top_slot)];
  const float fraction = row.fraction;
  simd::ForLanes<float>(static_cast<int64_t>(columns_.size()) * dims_.channels, [=]<class V>(int64_t i) {
    const V a = simd::LoadAs<V>(top + i);
    simd::StoreTo(out + i, a + (simd::LoadAs<V>(bottom + i) - a) * fraction);
  });
}

}  // namespace runnel::image
