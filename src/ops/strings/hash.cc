// Hash buckets and fingerprints.

#include "ops/strings/hash.h"

#include <farmhash.h>
#include <highwayhash/sip_hash.h>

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

// MurmurHash64A with TensorFlow's seed.
uint64_t LegacyHash(std::string_view bytes) {
  uint64_t state = 0xDECAFCAFFE ^ (bytes.size() * kMurmurMultiplier);
  for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t))) {
    uint64_t word;
    std::memcpy(&word, bytes.data(), sizeof word);
    state = MurmurStep(state, word);
  }
  if (!bytes.empty()) {
    uint64_t tail = 0;
    std::memcpy(&tail, bytes.data(), bytes.size());
    state = (state ^ tail) * kMurmurMultiplier;
  }
  return MurmurFinish(state);
}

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
    {.name = "StringToHashBucketStrong", .shape = UnchangedShape, .prepare = HashBucketStrong, .gradient = ZeroGradient},
    {.name = "Fingerprint", .shape = FingerprintShape, .run = Fingerprint},
};
const OpFamily kFamily(kOps);

}  // namespace

uint64_t Fingerprint64(std::string_view bytes) { return util::Fingerprint64(bytes.data(), bytes.size()); }

uint64_t CombineFingerprints(uint64_t first, uint64_t second) {
  return MurmurFinish(MurmurStep(first ^ kMurmurMultiplier, second));
}

uint64_t KeyedHash(Span<const int64_t> key, std::string_view bytes) {
  const highwayhash::HH_U64 words[2] = {static_cast<uint64_t>(key[0]), static_cast<uint64_t>(key[1])};
  return highwayhash::SipHash(words, bytes.data(), bytes.size());
}

}  // namespace runnel
