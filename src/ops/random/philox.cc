#include "ops/random/philox.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <limits>

#include "ops/op.h"

namespace runnel {
namespace {

// The paper's constants.
constexpr int kRounds = 10;
constexpr uint64_t kMultiplier0 = 0xD2511F53;
constexpr uint64_t kMultiplier1 = 0xCD9E8D57;
constexpr uint32_t kKeyStep0 = 0x9E3779B9;
constexpr uint32_t kKeyStep1 = 0xBB67AE85;

// Mixed into the keys of unseeded streams. It changes only in a new child, which has one thread.
constinit uint64_t process_salt = 0;

void DrawProcessSalt() {
  if (getentropy(&process_salt, sizeof process_salt) != 0) process_salt += getpid();
}

// The next kLanes blocks, side by side so that the rounds vectorise.
template <int kLanes>
[[gnu::always_inline]] inline void NextBlocks(Philox& philox, uint32_t* words) {
  uint32_t x[4][kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    x[0][lane] = static_cast<uint32_t>(philox.low);
    x[1][lane] = static_cast<uint32_t>(philox.low >> 32);
    x[2][lane] = static_cast<uint32_t>(philox.high);
    x[3][lane] = static_cast<uint32_t>(philox.high >> 32);
    philox.Skip(1);
  }
  const uint64_t key = philox.is_unseeded ? philox.key ^ process_salt : philox.key;
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < kRounds; ++round, key0 += kKeyStep0, key1 += kKeyStep1) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint64_t product0 = kMultiplier0 * x[0][lane];
      const uint64_t product1 = kMultiplier1 * x[2][lane];
      x[0][lane] = static_cast<uint32_t>(product1 >> 32) ^ x[1][lane] ^ key0;
      x[1][lane] = static_cast<uint32_t>(product1);
      x[2][lane] = static_cast<uint32_t>(product0 >> 32) ^ x[3][lane] ^ key1;
      x[3][lane] = static_cast<uint32_t>(product0);
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int word = 0; word < 4; ++word) words[4 * lane + word] = x[word][lane];
  }
}

template <class Word, class Draw>
Word UnbiasedBelow(Word n, const Draw& draw) {
  if (n == 0) return draw() * n;
  if (std::has_single_bit(n)) return draw() & (n - 1);
  const Word rejected = std::numeric_limits<Word>::max() % n + 1;
  Word word = draw();
  while (word < rejected) word = draw();
  return word % n;
}

struct NodeStream {
  explicit NodeStream(const Philox& start) : start(start) {}
  const Philox start;
  std::atomic<uint64_t> reserved{0};
};

}  // namespace

Philox Philox::FromAttrs(const Attrs& attrs) {
  const Philox seeded{.key = static_cast<uint64_t>(attrs.Int("seed")),
                      .high = static_cast<uint64_t>(attrs.Int("seed2"))};
  return seeded.key == 0 && seeded.high == 0 ? FromEntropy() : seeded;
}

Philox Philox::FromSeedTensor(const Tensor& seed) {
  Require(seed.dims() == 1 && seed.NumElements() == 2, "the seed must have the shape [2], not {}", seed.shape());
  // One block under a fixed key spreads the seed over key and counter.
  constexpr uint64_t kScramblingKey = 0x02461e293ec8f720;
  const Tensor wide = CastTo(seed, DT_UINT64);
  const Block mixed = Philox{kScramblingKey, wide.base<uint64_t>()[0], wide.base<uint64_t>()[1]}.Next();
  return {.key = JoinWords(mixed[0], mixed[1]), .high = JoinWords(mixed[2], mixed[3])};
}

Philox Philox::FromEntropy() {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, DrawProcessSalt);
  uint64_t seeds[2];
  if (getentropy(seeds, sizeof seeds) != 0) Fail(StatusCode::kUnavailable, "the system gave no random seed");
  return {.key = seeds[0], .high = seeds[1], .is_unseeded = true};
}

Philox::Block Philox::Next() {
  Block block;
  NextBlocks<1>(*this, block.data());
  return block;
}

void Philox::Fill(uint32_t* words, int64_t blocks) {
  constexpr int kLanes = 32;
  int64_t done = 0;
  for (; done + kLanes <= blocks; done += kLanes) NextBlocks<kLanes>(*this, words + 4 * done);
  for (; done < blocks; ++done) NextBlocks<1>(*this, words + 4 * done);
}

Philox ReserveBlocks(KernelContext& k, uint64_t blocks) {
  auto& stream = k.NodeState<NodeStream>([&] { return std::make_shared<NodeStream>(Philox::FromAttrs(k.attrs())); });
  return stream.start.Skipped(stream.reserved.fetch_add(blocks, std::memory_order_relaxed));
}

uint32_t RandomStream::Below(uint32_t n) {
  return UnbiasedBelow(n, [&] { return Word(); });
}

uint64_t RandomStream::Below64(uint64_t n) {
  return UnbiasedBelow(n, [&] { return Word64(); });
}

}  // namespace runnel
