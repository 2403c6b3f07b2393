// Hash buckets and fingerprints.

#include "ops/strings/hash.h"

#include <farmhash.h>

#include <bit>
#include <cstring>

#include "ops/op.h"

namespace runnel {
namespace {

constexpr uint64_t kMurmurMultiplier = 0xc6a4a7935bd1e995;
constexpr int64_t kHashCycles = 40;

constexpr uint64_t ShiftMix(uint64_t x) { return x ^ (x >> 47); }
constexpr uint64_t MurmurStep(uint64_t state, uint64_t word) {
  return (state ^ (ShiftMix(word * kMurmurMultiplier) * kMurmurMultiplier)) * kMurmurMultiplier;
}
constexpr uint64_t MurmurFinish(uint64_t state) { return ShiftMix(ShiftMix(state) * kMurmurMultiplier); }

// Up to eight bytes, little-endian.
uint64_t FirstWord(std::string_view bytes) {
  uint64_t word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof word);
  return word;
}

// MurmurHash64A with TensorFlow's seed.
uint64_t LegacyHash(std::string_view bytes) {
  uint64_t state = 0xDECAFCAFFE ^ (bytes.size() * kMurmurMultiplier);
  for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t)))
    state = MurmurStep(state, FirstWord(bytes));
  if (!bytes.empty()) state = (state ^ FirstWord(bytes)) * kMurmurMultiplier;
  return MurmurFinish(state);
}

// SipHash-2-4 (Aumasson and Bernstein, 2012).
class SipState {
 public:
  SipState(uint64_t first, uint64_t second)
      : v_{first ^ 0x736f6d6570736575, second ^ 0x646f72616e646f6d, first ^ 0x6c7967656e657261,
           second ^ 0x7465646279746573} {}

  void Absorb(uint64_t word) {
    v_[3] ^= word;
    Rounds(2);
    v_[0] ^= word;
  }
  uint64_t Finish() {
    v_[2] ^= 0xff;
    Rounds(4);
    return v_[0] ^ v_[1] ^ v_[2] ^ v_[3];
  }

 private:
  void HalfRound(int a, int b, int first_turn, int second_turn) {
    v_[a] += v_[1];
    v_[b] += v_[3];
    v_[1] = std::rotl(v_[1], first_turn) ^ v_[a];
    v_[3] = std::rotl(v_[3], second_turn) ^ v_[b];
    v_[a] = std::rotl(v_[a], 32);
  }
  void Rounds(int count) {
    for (int i = 0; i < count; ++i) {
      HalfRound(0, 2, 13, 16);
      HalfRound(2, 0, 17, 21);
    }
  }

  uint64_t v_[4];
};

template <class Hash>
Kernel BucketKernel(KernelContext& node, Hash hash) {
  const auto buckets = static_cast<uint64_t>(node.attrs().Int("num_buckets"));
  return [=](KernelContext& k) {
    const auto texts = k.input(0).values<tstring>();
    int64_t* out = k.output(0).base<int64_t>();
    k.pool().For(texts.size(), kHashCycles, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = static_cast<int64_t>(hash(texts[i].view()) % buckets);
    });
  };
}

Kernel HashBucket(KernelContext& k) { return BucketKernel(k, LegacyHash); }
Kernel HashBucketFast(KernelContext& k) { return BucketKernel(k, Fingerprint64); }

Kernel HashBucketStrong(KernelContext& k) {
  const Dims key(k.attrs().Ints("key"));
  Require(key.size() == 2, "the key must have 2 elements, not {}", key.size());
  return BucketKernel(k, [key](std::string_view text) { return KeyedHash(key, text); });
}

void FingerprintShape(ShapeContext& c) {
  c.input(1, 0);
  const Tensor* method = c.value(1);
  if (method != nullptr) {
    const std::string_view name = method->item<tstring>();
    Require(name == "farmhash64", "the method '{}' is not supported; use 'farmhash64'", name);
  }
  c.set_output(0, {c.input_at_least(0, 1)[0], method != nullptr ? int64_t{sizeof(uint64_t)} : kUnknownDim});
}

// Several strings give the fingerprint of their fingerprints.
uint64_t FingerprintOfStrings(Span<const tstring> texts) {
  if (texts.size() == 1) return Fingerprint64(texts[0]);
  std::vector<uint64_t> parts;
  for (const tstring& text : texts) parts.push_back(Fingerprint64(text));
  return Fingerprint64({reinterpret_cast<const char*>(parts.data()), parts.size() * sizeof(uint64_t)});
}

void Fingerprint(KernelContext& k) {
  const Tensor& data = k.input(0);
  const bool is_text = data.dtype() == DT_STRING;
  Require(is_text || DataTypeCanUseMemcpy(data.dtype()), "a tensor of {} has no fingerprint", data.dtype());
  const size_t width = data.shape().Sub(1).num_elements();
  const size_t row_bytes = width * ElementSize(data.dtype());
  auto* out = k.output(0).base<uint8_t>();
  for (int64_t row = 0; row < data.dim_size(0); ++row) {
    const uint64_t print = is_text ? FingerprintOfStrings({data.base<const tstring>() + row * width, width})
                                   : Fingerprint64({data.base<const char>() + row * row_bytes, row_bytes});
    std::memcpy(out + row * sizeof print, &print, sizeof print);
  }
}

const OpRecord kOps[] = {
    {.name = "StringToHashBucket", .shape = UnchangedShape, .prepare = HashBucket, .gradient = ZeroGradient},
    {.name = "StringToHashBucketFast", .shape = UnchangedShape, .prepare = HashBucketFast, .gradient = ZeroGradient},
    {.name = "StringToHashBucketStrong",
     .shape = UnchangedShape,
     .prepare = HashBucketStrong,
     .gradient = ZeroGradient},
    {.name = "Fingerprint", .shape = FingerprintShape, .run = Fingerprint},
};
const OpFamily kFamily(kOps);

}  // namespace

uint64_t Fingerprint64(std::string_view bytes) { return util::Fingerprint64(bytes.data(), bytes.size()); }

uint64_t CombineFingerprints(uint64_t first, uint64_t second) {
  return MurmurFinish(MurmurStep(first ^ kMurmurMultiplier, second));
}

uint64_t KeyedHash(Span<const int64_t> key, std::string_view bytes) {
  SipState state(key[0], key[1]);
  const uint64_t length = bytes.size();
  for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t))) state.Absorb(FirstWord(bytes));
  state.Absorb(FirstWord(bytes) | length << 56);
  return state.Finish();
}

}  // namespace runnel
