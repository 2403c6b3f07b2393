// Many pools and callers on one set of workers.

#include <array>
#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include "base/thread_pool.h"
#include "ops/core/lockstep.h"
#include "safety/support.h"

namespace runnel::test {
namespace {

// Each task runs once, and no two run at a time with the same index, which is below the pool's count.
void ExpectSoundJob(ThreadPool& pool, int64_t tasks, FunctionRef<void()> inside) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> seated(pool.threads());
  pool.Run(tasks, [&](int64_t task, int worker) {
    EXPECT_FALSE(seated.at(worker).exchange(true));
    ++runs[task];
    inside();
    seated[worker] = false;
  });
  EXPECT_EQ(runs, std::vector<int>(tasks, 1));
}

TEST(SharedWorkers, TwoJobsGetHelpAtOnce) {
  ThreadPool pool(3);
  std::atomic<int> inside{0};
  std::atomic<bool> first_is_helped{false};
  const auto meet = [&](int64_t /*task*/, int /*worker*/) {
    if (++inside == 2) first_is_helped = true;
    EXPECT_TRUE(Eventually([&] { return inside == 4; }));
  };
  // The first job has seats for both workers, and tasks for one.
  const std::jthread first([&] { pool.Run(2, meet); });
  ASSERT_TRUE(Eventually([&] { return first_is_helped.load(); }));
  pool.Run(2, meet);
}

TEST(SharedWorkers, StaySoundWhilePoolsComeAndGo) {
  ThreadPool lasting(3);
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (int round = 0; round < 40; ++round) {
        ThreadPool own(2 + (caller + round) % 5);
        const ThreadPool::ScopedRun running(own);
        for (ThreadPool* pool : {&own, &lasting}) {
          ExpectSoundJob(*pool, 2 + round, [] { std::this_thread::yield(); });
          ExpectSoundJob(*pool, 3, [&] { ExpectSoundJob(*pool, 5, [] {}); });
          std::array<std::atomic<int64_t>, 3> done{};
          RunInLockstep(*pool, 4, 3, [&](int64_t turn, int64_t part) {
            for (const std::atomic<int64_t>& other : done) EXPECT_GE(other, turn);
            EXPECT_EQ(done[part]++, turn);
          });
        }
      }
    });
  }
}

TEST(SharedWorkers, AFailureReachesOnlyItsOwnCaller) {
  ThreadPool pool(4);
  const auto fail = [](int64_t task, int /*worker*/) {
    if (task == 7) throw std::runtime_error("seven");
  };
  const std::jthread failing([&] {
    for (int round = 0; round < 200; ++round) EXPECT_THROW(pool.Run(9, fail), std::runtime_error);
  });
  for (int round = 0; round < 200; ++round) ExpectSoundJob(pool, 9, [] {});
}

}  // namespace
}  // namespace runnel::test
