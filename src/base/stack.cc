#include "base/stack.h"

#include <pthread.h>

#include <cstdint>

#include "base/error.h"

namespace runnel {
namespace {

// Enough to compile a function, to run any kernel or to unwind.
constexpr uintptr_t kReserve = 64 << 10;

uintptr_t LowestStackAddress() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(lowest);
}

}  // namespace

void RequireStack(std::string_view what, size_t more) {
  static thread_local const uintptr_t lowest = LowestStackAddress();
  if (reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - lowest < kReserve + more) {
    Fail(StatusCode::kResourceExhausted, "{} nest too deeply for this thread's stack", what);
  }
}

}  // namespace runnel
