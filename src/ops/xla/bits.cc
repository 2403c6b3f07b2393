// Random bits as XLA's generators lay them out, and floats rounded to fewer bits.

#include <algorithm>
#include <bit>

#include "ops/array/axes.h"
#include "ops/random/philox.h"
#include "ops/xla/arrays.h"

namespace runnel::xla {
namespace {

// Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
uint64_t Threefry(uint64_t key, uint64_t counter) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const auto low = static_cast<uint32_t>(key);
  const auto high = static_cast<uint32_t>(key >> 32);
  const uint32_t keys[] = {low, high, low ^ high ^ 0x1BD11BDAU};
  uint32_t a = static_cast<uint32_t>(counter) + low;
  uint32_t b = static_cast<uint32_t>(counter >> 32) + high;
  for (uint32_t group = 0; group < 5; ++group) {
    for (const int rotation : kRotations[group % 2]) {
      a += b;
      b = std::rotl(b, rotation) ^ a;
    }
    a += keys[(group + 1) % 3];
    b += keys[(group + 2) % 3] + group + 1;
  }
  return JoinWords(a, b);
}

// The state is the key and the counter.
void FillByThreefry(Span<uint64_t> state, Tensor& out) {
  if (out.dtype() == DT_UINT64) {
    for (uint64_t& bits : out.values<uint64_t>()) bits = Threefry(state[0], state[1]++);
    return;
  }
  if (out.NumElements() == 0) return;
  // The two words of a block are neighbours along the first axis of even size, or else the longest.
  const Dims dims = out.dims() == 0 ? Dims{1} : out.shape().dim_sizes();
  const auto* halved = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
  if (halved == dims.end()) halved = std::ranges::max_element(dims);
  const AxisSplit split(dims, static_cast<int>(halved - dims.begin()));
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t along = 0; along < split.size; along += 2) {
      uint32_t* words = out.base<uint32_t>() + (outer * split.size + along) * split.inner;
      for (int64_t i = 0; i < split.inner; ++i) {
        const uint64_t block = Threefry(state[0], state[1]++);
        words[i] = static_cast<uint32_t>(block);
        if (along + 1 < split.size) words[split.inner + i] = static_cast<uint32_t>(block >> 32);
      }
    }
  }
}

// With a state of two numbers, the key is also the upper half of the counter.
void FillByPhilox(Span<uint64_t> state, Tensor& out) {
  Philox philox = {.key = state[0], .low = state[1], .high = state[state.size() > 2 ? 2 : 0]};
  const int64_t blocks = static_cast<int64_t>(ByteSize(out) + 15) / 16;
  const Philox after = philox.Skipped(blocks);
  RandomStream stream(philox);
  if (out.dtype() == DT_UINT64) {
    for (uint64_t& bits : out.values<uint64_t>()) bits = stream.Word64();
  } else {
    for (uint32_t& bits : out.values<uint32_t>()) bits = stream.Word();
  }
  state[1] = after.low;
  if (state.size() > 2) state[2] = after.high;
}

void RandomBitsShape(ShapeContext& c) {
  c.input(0, 0);
  const Shape state = c.input(1, 1);
  Require(state[0] == kUnknownDim || state[0] == 2 || state[0] == 3, "the state must have 2 or 3 numbers, but has {}",
          state[0]);
  c.set_output(0, state);
  c.set_output(1, c.shape_from(2));
}

void RandomBits(KernelContext& k) {
  constexpr int64_t kThreefry = 2;
  const int64_t algorithm = ScalarInt(k.input(0));
  Require(algorithm >= 1 && algorithm <= 3, "the algorithm must be 1 (Philox), 2 (Threefry) or 3 (any), but is {}",
          algorithm);
  CopyElements(k.output(0), 0, k.input(1), 0, k.input(1).NumElements());
  Tensor bits(DataTypeSize(k.output_type(1)) == 8 ? DT_UINT64 : DT_UINT32, k.output(1).shape());
  (algorithm == kThreefry ? FillByThreefry : FillByPhilox)(k.output(0).values<uint64_t>(), bits);
  CastElements(bits, k.output(1));
}

// Rounds to nearest even. What the narrower exponent cannot hold becomes infinity or zero, never a subnormal number.
template <class Bits>
void RoundBits(KernelContext& k, int own_mantissa) {
  constexpr int kSignBit = 8 * sizeof(Bits) - 1;
  constexpr uint64_t kOne = 1;
  const int own_exponent = kSignBit - own_mantissa;
  const int64_t exponent = k.attrs().Int("exponent_bits");
  const int64_t mantissa = k.attrs().Int("mantissa_bits");
  Require(exponent >= 1 && mantissa >= 0, "there is no float with {} bits of exponent and {} of mantissa", exponent,
          mantissa);
  const int64_t dropped = own_mantissa - std::min<int64_t>(mantissa, own_mantissa);
  const uint64_t infinity = ((kOne << own_exponent) - 1) << own_mantissa;
  const uint64_t own_bias = (kOne << (own_exponent - 1)) - 1;
  const uint64_t bias = (kOne << (std::min<int64_t>(exponent, own_exponent) - 1)) - 1;
  const Bits* in = k.input(0).base<Bits>();
  std::transform(in, in + k.input(0).NumElements(), k.output(0).base<Bits>(), [&](Bits bits) {
    const uint64_t sign = bits & (kOne << kSignBit);
    uint64_t size = bits ^ sign;
    if (size > infinity) return bits;
    if (dropped > 0) size = (size + (kOne << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped << dropped;
    if (exponent < own_exponent && size >> own_mantissa > own_bias + bias) size = infinity;
    if (exponent < own_exponent && size >> own_mantissa <= own_bias - bias) size = 0;
    return static_cast<Bits>(sign | size);
  });
}

void ReducePrecision(KernelContext& k) {
  const DataType type = k.output_type(0);
  if (type == DT_DOUBLE) return RoundBits<uint64_t>(k, 52);
  if (type == DT_FLOAT) return RoundBits<uint32_t>(k, 23);
  RoundBits<uint16_t>(k, type == DT_HALF ? 10 : 7);
}

const OpRecord kOps[] = {
    {.name = "XlaRngBitGenerator", .shape = RandomBitsShape, .run = RandomBits},
    {.name = "XlaReducePrecision", .shape = UnchangedShape, .run = ReducePrecision, .flags = kInPlace},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::xla
