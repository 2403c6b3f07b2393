#pragma once

#include <cstddef>
#include <string_view>

namespace runnel {

// For code that goes as deep as a graph tells it to. RESOURCE_EXHAUSTED, saying that `what` nest too deeply, once
// little of the calling thread's stack is left. It cannot tell on a stack that the host made itself, as for a
// coroutine. `more` is what the caller is about to use without asking again.
void RequireStack(std::string_view what, size_t more = 0);

// The same for code that is `depth` levels deep, or may go that much deeper in frames of a usual size. Asking costs the
// main thread a read of /proc, which the shallow nesting of most models is spared.
inline void RequireStackFor(size_t depth, std::string_view what) {
  constexpr size_t kShallow = 8;
  constexpr size_t kBytesPerLevel = 1024;
  if (depth > kShallow) RequireStack(what, depth * kBytesPerLevel);
}

}  // namespace runnel
