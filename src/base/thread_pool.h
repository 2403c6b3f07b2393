#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace runnel {

class Crew;

// Splits work between the calling thread and the workers that all pools of the process share. They start on first use
// and end with the last pool that used them. Safe from many threads, nested, and after fork: several jobs run at once,
// and a caller that finds no free worker works alone.
// Workers flush denormals. The first exception of a task is thrown again on the caller.
class ThreadPool {
 public:
  // At most `threads` work on one job. That counts the caller, so 1 never starts a thread.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // The default thread count: TF_NUM_INTRAOP_THREADS, or else what CPU affinity and the cgroup's quota allow.
  static int DefaultThreads();
  // A pool of one thread.
  static ThreadPool& Serial();

  int threads() const { return threads_; }

  // Calls body(task, worker) for each task in [0, tasks), with `worker` below threads(). Worker w starts on the w-th
  // contiguous share of the tasks, so equal calls keep data in the same core's cache, and then helps the others.
  // Results must not depend on which worker runs a task.
  void Run(int64_t tasks, FunctionRef<void(int64_t task, int worker)> body);

  // Calls body(begin, end) on ranges that cover [0, count). `cost` is roughly the cycles an item takes; small jobs
  // stay on the caller.
  void For(int64_t count, int64_t cost, FunctionRef<void(int64_t begin, int64_t end)> body);

  // Whether a job of this many cycles gains from being split.
  bool WorthSplitting(double cycles) const { return threads_ > 1 && cycles >= kSplitCycles; }

  // Marks one run of a session. Workers stay awake between the jobs of a run.
  class ScopedRun {
   public:
    explicit ScopedRun(ThreadPool& pool);
    ~ScopedRun();
    ScopedRun(const ScopedRun&) = delete;
    ScopedRun& operator=(const ScopedRun&) = delete;

   private:
    // Null while the pool has no workers.
    Crew* crew_;
  };

 private:
  // Handing work to a spinning worker and waiting for it costs about a thousand cycles, and its results then lie in
  // another core's cache.
  static constexpr double kSplitCycles = 12000;

  const int threads_;
  struct Shared;
  std::unique_ptr<Shared> shared_;
};

// Flushes denormals to zero on this thread, as TensorFlow's kernels do, and then restores the caller's mode.
class ScopedFlushDenormals {
 public:
  ScopedFlushDenormals();
  ~ScopedFlushDenormals();
  ScopedFlushDenormals(const ScopedFlushDenormals&) = delete;
  ScopedFlushDenormals& operator=(const ScopedFlushDenormals&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace runnel
