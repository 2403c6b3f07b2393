// Ops that round floats as quantisation would, and leave them floats.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/quantize/channels.h"
#include "simd/short_vector.h"

namespace runnel::quantize {
namespace {

// Evenly spaced levels between `low` and `high`, moved so that one of them is zero.
struct NudgedRange {
  NudgedRange(const NodeContext& node, float min, float max)
      : unset(min == 0 && max == 0), divides(node.op() == "FakeQuantWithMinMaxVars") {
    const Attrs& attrs = node.attrs();
    const float first = attrs.Bool("narrow_range") ? 1 : 0;
    const auto last = static_cast<float>((1 << attrs.Int("num_bits")) - 1);
    step = (max - min) / (last - first);
    inverse_step = (last - first) / (max - min);
    const float zero = std::round(std::clamp(first - min / step, first, last));
    low = (first - zero) * step;
    high = (last - zero) * step;
    zero_level = std::floor(-low * inverse_step + 0.5f);
  }
  // Which level a value near the middle of two gets depends on the last bit, so this rounds exactly as TensorFlow
  // does: one op divides, and the others use a fused multiply-add, for which doubles stand in.
  template <class V>
  V StepsFromZero(V above_low) const {
    if (divides) return above_low / step - zero_level;
    if constexpr (std::is_same_v<V, float>) {
      return static_cast<float>(double{above_low} * inverse_step - zero_level);
    } else {
      typedef double Doubles __attribute__((vector_size(32)));
      return __builtin_convertvector(
          __builtin_convertvector(above_low, Doubles) * double{inverse_step} - double{zero_level}, V);
    }
  }
  // V is a float or a vector of them.
  template <class V>
  V Round(V x) const {
    // Adding this and taking it away leaves a whole number, with no instruction that the baseline lacks.
    constexpr float kWhole = 0x1.8p23f;
    x = x > high ? high : x;
    x = x < low ? low : x;
    const V level = StepsFromZero(x - low) + 0.5f, nearest = level + kWhole - kWhole;
    return unset ? V{} : (nearest > level ? nearest - 1 : nearest) * step;
  }

  bool unset;  // As variables are before training.
  bool divides;
  float step, inverse_step, low, high, zero_level;
};

std::optional<int64_t> FakeAxis(const NodeContext& node) {
  return node.op().find("PerChannel") != std::string_view::npos ? std::optional(-1) : std::nullopt;
}

// kData is the input that is rounded: 0, or 1 in the gradient ops.
template <int kData>
void FakeShape(ShapeContext& c) {
  const Attrs& attrs = c.attrs();
  Require(attrs.Int("num_bits") >= 2 && attrs.Int("num_bits") <= 16, "num_bits must be in [2, 16], but is {}",
          attrs.Int("num_bits"));
  c.set_output(0, MergeShapes(c.input(0), c.input(kData)));
  if (c.num_inputs() == kData + 1) {
    return Require(attrs.Float("min") < attrs.Float("max"), "min must be below max, but they are {} and {}",
                   attrs.Float("min"), attrs.Float("max"));
  }
  const Shape ranges = RangeShape(c, kData, FakeAxis(c));
  for (int i = 1; i < c.num_outputs(); ++i) c.set_output(i, ranges);
}

std::vector<NudgedRange> NudgedRanges(KernelContext& k, int data) {
  if (k.num_inputs() == data + 1) return {{k, k.attrs().Float("min"), k.attrs().Float("max")}};
  std::vector<NudgedRange> ranges;
  for (int64_t i = 0; i < k.input(data + 1).NumElements(); ++i) {
    ranges.emplace_back(k, k.input(data + 1).base<float>()[i], k.input(data + 2).base<float>()[i]);
  }
  return ranges;
}

void FakeQuantize(KernelContext& k) {
  const std::vector<NudgedRange> ranges = NudgedRanges(k, 0);
  const float* in = k.input(0).base<float>();
  float* out = k.output(0).base<float>();
  if (ranges.size() != 1) {
    return Channels(k.input(0).shape(), FakeAxis(k)).ForEach(k.pool(), [&](int64_t i, int64_t channel) {
      out[i] = ranges[channel].Round(in[i]);
    });
  }
  k.pool().For(k.input(0).NumElements(), 1, [&](int64_t begin, int64_t end) {
    simd::ForLanes<float>(end - begin, [range = ranges[0], from = in + begin, to = out + begin]<class V>(int64_t i) {
      simd::StoreTo(to + i, range.Round(simd::LoadAs<V>(from + i)));
    });
  });
}

// A product, as in TensorFlow, so that a gradient which is not finite shows even where it is masked.
template <class T>
T Masked(T gradient, bool passes) {
  return gradient * (passes ? T(1) : T(0));
}

// The gradient of an element that was clipped goes to the bound.
void FakeQuantizeBackprop(KernelContext& k) {
  const std::vector<NudgedRange> ranges = NudgedRanges(k, 1);
  std::vector<double> below(ranges.size()), above(ranges.size());
  const float *grad = k.input(0).base<float>(), *in = k.input(1).base<float>();
  float* out = k.output(0).base<float>();
  Channels(k.input(1).shape(), FakeAxis(k)).ForEach(ThreadPool::Serial(), [&](int64_t i, int64_t channel) {
    const NudgedRange& range = ranges[channel];
    out[i] = Masked(grad[i], range.unset || (in[i] >= range.low && in[i] <= range.high));
    if (range.unset) return;
    below[channel] += Masked(grad[i], in[i] < range.low);
    above[channel] += Masked(grad[i], in[i] > range.high);
  });
  if (k.num_outputs() == 1) return;
  std::copy(below.begin(), below.end(), k.output(1).base<float>());
  std::copy(above.begin(), above.end(), k.output(2).base<float>());
}

// For the ops whose gradient is an op that takes the arriving gradient and then all their inputs.
void BackpropGradient(GradientContext& g) {
  std::vector<Operand> operands{g.grad()};
  for (int i = 0; i < g.num_inputs(); ++i) operands.emplace_back(g.input(i));
  const bool fake = g.op().starts_with("Fake");
  const Attrs attrs = fake ? g.attrs().Only({"min", "max", "num_bits", "narrow_range"}) : g.attrs().Only({"axis"});
  const std::vector<Expr> grads = g.Ops(std::string(g.op()) + (fake ? "Gradient" : "Grad"), operands, attrs);
  for (int i = 0; i < g.num_inputs(); ++i) g.set(i, grads[i]);
}

// Integers times one step, over as much of a range as that allows.
template <class T>
struct SymmetricRange {
  SymmetricRange(T min, T max, T first, T last) : low(min), high(max) {
    const T from_min = first * min > 0 ? first / min : std::numeric_limits<T>::max();
    const T from_max = last * max > 0 ? last / max : std::numeric_limits<T>::max();
    inverse_step = std::min(from_min, from_max);
    step = from_min < from_max ? min / first : max / last;
    (from_min < from_max ? high : low) = (from_min < from_max ? last : first) * step;
  }

  T low, high, step, inverse_step;
};

void RoundTripShape(ShapeContext& c) {
  const std::optional<int64_t> axis = AxisOf(c.attrs());
  if (axis) c.input_at_least(0, static_cast<int>(*axis) + 1);
  if (c.num_inputs() > 1 && c.attrs().Bool("range_given")) RangeShape(c, 0, axis);
  if (c.num_inputs() > 3) c.input(3, 0);
  c.set_output(0, c.input(0));
}

template <class T>
std::vector<SymmetricRange<T>> SymmetricRanges(KernelContext& k, const Channels& channels) {
  const Attrs& attrs = k.attrs();
  const int64_t bits = k.num_inputs() > 3 ? ScalarInt(k.input(3)) : attrs.Int("num_bits");
  const bool is_signed = attrs.Bool("signed_input"), given = attrs.Bool("range_given");
  Require(bits > 0 && bits < (is_signed ? 62 : 63), "num_bits is out of range: {}", bits);
  const int64_t last = (int64_t{1} << (is_signed ? bits - 1 : bits)) - 1;
  const int64_t first = !is_signed ? 0 : attrs.BoolOr("narrow_range", false) ? -last : -last - 1;

  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  std::vector<T> mins(channels.count(), kInfinity), maxes(channels.count(), -kInfinity);
  if (!given) {
    channels.ForEach(ThreadPool::Serial(), [&, in = k.input(0).base<T>()](int64_t i, int64_t channel) {
      mins[channel] = std::min(mins[channel], in[i]);
      maxes[channel] = std::max(maxes[channel], in[i]);
    });
  }
  std::vector<SymmetricRange<T>> ranges;
  for (int64_t i = 0; i < channels.count(); ++i) {
    if (given) {
      mins[i] = k.num_inputs() > 1 ? k.input(1).base<T>()[i] : attrs.Float("input_min");
      maxes[i] = k.num_inputs() > 1 ? k.input(2).base<T>()[i] : attrs.Float("input_max");
      Require(mins[i] <= maxes[i], "input_min must not exceed input_max, but they are {} and {}", mins[i], maxes[i]);
    }
    ranges.emplace_back(mins[i], maxes[i], static_cast<T>(first), static_cast<T>(last));
  }
  return ranges;
}

void RoundTrip(KernelContext& k) {
  const Channels channels(k.input(0).shape(), AxisOf(k.attrs()));
  const bool clips = k.attrs().Bool("range_given"), half_up = k.attrs().StringOr("round_mode", "") == "HALF_UP";
  Dispatch(kFloatTypes, k.input(0).dtype(), [&]<class T>() {
    const std::vector<SymmetricRange<T>> ranges = SymmetricRanges<T>(k, channels);
    const T* in = k.input(0).base<T>();
    T* out = k.output(0).base<T>();
    channels.ForEach(k.pool(), [&](int64_t i, int64_t channel) {
      const SymmetricRange<T>& range = ranges[channel];
      const T level = (clips ? std::max(std::min(in[i], range.high), range.low) : in[i]) * range.inverse_step;
      out[i] = (half_up ? std::floor(level + T{0.5}) : std::rint(level)) * range.step;
    });
  });
}

void RoundTripBackpropShape(ShapeContext& c) {
  c.set_output(0, MergeShapes(c.input(0), c.input(1)));
  for (const int i : {1, 2}) c.set_output(i, RangeShape(c, 1, AxisOf(c.attrs())));
}

void RoundTripBackprop(KernelContext& k) {
  Dispatch(kFloatTypes, k.input(0).dtype(), [&]<class T>() {
    const T *grad = k.input(0).base<T>(), *in = k.input(1).base<T>();
    const T *mins = k.input(2).base<T>(), *maxes = k.input(3).base<T>();
    T* out = k.output(0).base<T>();
    Channels(k.input(1).shape(), AxisOf(k.attrs())).ForEach(k.pool(), [&](int64_t i, int64_t channel) {
      out[i] = Masked(grad[i], in[i] >= mins[channel] && in[i] <= maxes[channel]);
    });
  });
  SetZero(k.output(1));
  SetZero(k.output(2));
}

constexpr OpRecord FakeOp(std::string_view name) {
  return {.name = name, .shape = FakeShape<0>, .run = FakeQuantize, .gradient = BackpropGradient, .flags = kInPlace};
}

constexpr OpRecord RoundTripOp(std::string_view name, void (*gradient)(GradientContext&)) {
  return {.name = name, .shape = RoundTripShape, .run = RoundTrip, .gradient = gradient, .flags = kHalfViaFloat};
}

// Only the masked gradient of the input varies, and only with the gradient that it is given.
void RoundTripBackpropGradient(GradientContext& g) {
  g.set(0, g.Op(g.op(), {g.grad(), g.input(1), g.input(2), g.input(3)}, g.attrs().Only({"axis"})));
}

constexpr OpRecord kOps[] = {
    FakeOp("FakeQuantWithMinMaxArgs"),
    FakeOp("FakeQuantWithMinMaxVars"),
    FakeOp("FakeQuantWithMinMaxVarsPerChannel"),
    {.name = "FakeQuantWithMinMaxArgsGradient", .shape = FakeShape<1>, .run = FakeQuantizeBackprop},
    {.name = "FakeQuantWithMinMaxVarsGradient", .shape = FakeShape<1>, .run = FakeQuantizeBackprop},
    {.name = "FakeQuantWithMinMaxVarsPerChannelGradient", .shape = FakeShape<1>, .run = FakeQuantizeBackprop},
    RoundTripOp("QuantizeAndDequantize", IdentityGradient),
    RoundTripOp("QuantizeAndDequantizeV2", IdentityGradient),
    RoundTripOp("QuantizeAndDequantizeV3", IdentityGradient),
    RoundTripOp("QuantizeAndDequantizeV4", BackpropGradient),
    {.name = "QuantizeAndDequantizeV4Grad",
     .shape = RoundTripBackpropShape,
     .run = RoundTripBackprop,
     .gradient = RoundTripBackpropGradient,
     .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::quantize
