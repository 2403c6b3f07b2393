#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/thread_pool.h"

namespace runnel {

// Calls body(round, part) for every part of each round, and starts a round only when the one before is complete. It is
// one job of the pool, so a round costs little more than a cache line's trip between cores. Each part stays on one
// thread unless that thread is late or missing. `body` must not throw.
void RunInLockstep(ThreadPool& pool, int64_t rounds, int64_t parts, FunctionRef<void(int64_t, int64_t)> body);

}  // namespace runnel
