#include "ops/core/lockstep.h"

#include <atomic>
#include <thread>
#include <utility>
#include <vector>

namespace runnel {
namespace {

// Polls of a cache line, each a few cycles, before a part is looked into and before the core is given up.
constexpr int kPollsBeforeHelping = 4000;
constexpr int kPollsBeforeYielding = 100000;

// Counts of rounds. They lie apart so that those who wait for `done` do not slow the owner's claim.
struct Part {
  alignas(64) std::atomic<int64_t> claimed{0};
  alignas(64) std::atomic<int64_t> done{0};
};

}  // namespace

void RunInLockstep(ThreadPool& pool, int64_t rounds, int64_t parts, FunctionRef<void(int64_t, int64_t)> body) {
  std::vector<Part> progress(parts);
  const auto try_to_run = [&](int64_t round, int64_t part) {
    int64_t expected = round;
    std::atomic<int64_t>& claimed = progress[part].claimed;
    if (claimed.load(std::memory_order_relaxed) != round || !claimed.compare_exchange_strong(expected, round + 1))
      return false;
    body(round, part);
    progress[part].done.store(round + 1, std::memory_order_release);
    return true;
  };
  pool.Run(parts, [&](int64_t own, int /*worker*/) {
    bool helped = false;
    for (int64_t round = 0; round < rounds; ++round) {
      try_to_run(round, own);
      // A thread that was missing last round probably still is.
      const int64_t patience = std::exchange(helped, false) ? 0 : kPollsBeforeHelping;
      for (int64_t i = 0; i < parts; ++i) {
        const int64_t part = (own + i) % parts;
        for (int64_t polls = 0; progress[part].done.load(std::memory_order_acquire) <= round; ++polls) {
          if (polls == (helped ? 0 : patience) && try_to_run(round, part)) helped = true;
          if (polls > kPollsBeforeYielding) std::this_thread::yield();
        }
      }
    }
  });
}

}  // namespace runnel
