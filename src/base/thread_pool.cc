#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace runnel {
namespace {

using Body = FunctionRef<void(int64_t, int)>;
using Clock = std::chrono::steady_clock;

// Long enough to bridge the serial steps of a run and a caller's work between runs; waking costs about 50 us.
constexpr auto kSpinTime = std::chrono::microseconds(1500);
// After this long a spinning thread lets others have its core, in case there are more threads than cores.
constexpr auto kYieldAfter = std::chrono::microseconds(40);
constexpr int kMaxThreads = 1024;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns false if `limit` passes first.
template <class Ready>
bool SpinUntil(const Ready& ready, Clock::duration limit) {
  Clock::time_point start;
  for (;;) {
    for (int i = 0; i < 64; ++i, Pause()) {
      if (ready()) return true;
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point()) start = now;
    if (now - start > limit) return false;
    if (now - start > kYieldAfter) std::this_thread::yield();
  }
}

// How many forks lie between the first process and this one.
int ForkCount() {
  static std::atomic<int> forks{0};
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

}  // namespace

// The workers of one process. A job is open while the caller works on it; a worker that arrives later stays out, so
// the caller never waits for one that is asleep or has lost its core.
class ThreadPool::Crew {
 public:
  explicit Crew(int threads) : shares_(threads) {}

  ~Crew() {
    stopping_ = true;
    Wake();
    for (std::thread& worker : workers_) worker.join();
  }

  bool survived_fork() const { return forks_ == ForkCount(); }

  // Returns false, having done nothing, if another job is running.
  bool TryRun(int64_t tasks, const Body& body) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (!std::exchange(started_, true)) Start();
    const auto count = static_cast<int64_t>(shares_.size());
    for (int64_t i = 0, begin = 0; i < count; ++i) {
      shares_[i].next.store(begin, std::memory_order_relaxed);
      shares_[i].end = begin += tasks / count + (i < tasks % count ? 1 : 0);
    }
    body_ = body;
    job_ += kNextJob;
    state_.store(job_ | kOpen);
    if (sleepers_.load() > 0) Wake();

    Work(0);
    if (state_.fetch_and(~kOpen) != (job_ | kOpen)) {
      SpinUntil([&] { return state_.load(std::memory_order_acquire) == job_; }, Clock::duration::max());
    }
    const std::exception_ptr error = failed_.load(std::memory_order_relaxed) ? TakeError() : nullptr;
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  // `state_` holds the job's number, whether it is open, and how many workers are inside it.
  static constexpr uint64_t kOpen = uint64_t{1} << 16;
  static constexpr uint64_t kNextJob = uint64_t{1} << 17;

  struct alignas(64) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  void Start() noexcept {
    // Workers inherit this mask, so the host's signal handlers never run on them.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (size_t i = 1; i < shares_.size(); ++i) workers_.emplace_back([this, i] { Serve(static_cast<int>(i)); });
    } catch (const std::exception&) {
      // The threads that exist take over the shares of those that could not start.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void Wake() {
    ++alarm_;
    alarm_.notify_all();
  }

  void Serve(int worker) {
    pthread_setname_np(pthread_self(), "runnel");
    const ScopedFlushDenormals flush;
    uint64_t last_job = 0;
    const auto called = [&] { return state_.load() / kNextJob != last_job || stopping_.load(); };
    while (!stopping_.load()) {
      if (!SpinUntil(called, kSpinTime)) {
        const uint32_t alarm = alarm_.load();
        ++sleepers_;
        if (!called()) alarm_.wait(alarm);
        --sleepers_;
        continue;
      }
      uint64_t state = state_.load();
      while ((state & kOpen) != 0 && !state_.compare_exchange_weak(state, state + 1)) Pause();
      last_job = state / kNextJob;
      if ((state & kOpen) == 0) continue;
      Work(worker);
      state_.fetch_sub(1, std::memory_order_release);
    }
  }

  void Work(int worker) noexcept {
    try {
      for (size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(worker + i) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end) body_(task, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
      for (Share& share : shares_) share.next.store(share.end, std::memory_order_relaxed);
    }
  }

  std::exception_ptr TakeError() {
    failed_ = false;
    return std::exchange(error_, nullptr);
  }

  static constexpr auto kNothing = [](int64_t /*task*/, int /*worker*/) {};

  // What workers read to join a job shares one cache line.
  alignas(64) std::atomic<uint64_t> state_{0};
  Body body_ = kNothing;
  std::vector<Share> shares_;
  std::atomic<bool> stopping_{false};

  alignas(64) std::atomic<bool> busy_{false};
  bool started_ = false;
  uint64_t job_ = 0;
  const int forks_ = ForkCount();
  std::atomic<int> sleepers_{0};
  std::atomic<uint32_t> alarm_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  std::vector<std::thread> workers_;
};

// A crew that came through a fork has no threads, and may be in the middle of a job: it is abandoned.
struct ThreadPool::Shared {
  ~Shared() {
    if (Crew* own = crew.load(); own != nullptr && own->survived_fork()) delete own;
  }

  Crew& Get(int threads) {
    Crew* known = crew.load(std::memory_order_acquire);
    if (known != nullptr && known->survived_fork()) return *known;
    auto fresh = std::make_unique<Crew>(threads);
    return crew.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  std::atomic<Crew*> crew{nullptr};
};

ThreadPool::ThreadPool(int threads)
    : threads_(std::clamp(threads, 1, kMaxThreads)), shared_(std::make_unique<Shared>()) {}
ThreadPool::~ThreadPool() = default;

ThreadPool& ThreadPool::Serial() {
  static ThreadPool serial(1);
  return serial;
}

void ThreadPool::Run(int64_t tasks, Body body) {
  if (threads_ > 1 && tasks > 1 && shared_->Get(threads_).TryRun(tasks, body)) return;
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

void ThreadPool::For(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const double cycles = static_cast<double>(count) * static_cast<double>(std::max<int64_t>(cost, 1));
  if (!WorthSplitting(cycles)) return body(0, count);
  // Several ranges a thread even out the finish, once each is long enough to hide the cost of taking it.
  const auto each = static_cast<int64_t>(std::clamp(cycles / (kSplitCycles * threads_), 1.0, 4.0));
  const auto useful = static_cast<int64_t>(std::min<double>(threads_, 2 * cycles / kSplitCycles));
  const int64_t tasks = std::min(count, each * useful);
  const auto edge = [&](int64_t task) { return task * (count / tasks) + std::min(task, count % tasks); };
  Run(tasks, [&](int64_t task, int /*worker*/) { body(edge(task), edge(task + 1)); });
}

}  // namespace runnel
