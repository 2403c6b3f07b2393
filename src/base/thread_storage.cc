#include "base/thread_storage.h"

#include <pthread.h>

#include <cstdlib>
#include <exception>

namespace runnel {
namespace {

// All of a library's thread-local variables lie in one block, so using any brings them all.
thread_local volatile int touched = 0;

// Marks the threads that are done. Unlike a thread-local variable, it can be read without allocating.
struct Mark {
  pthread_key_t key{};
  bool exists = pthread_key_create(&key, nullptr) == 0;
};

// The thread that opens the library is the likeliest to use it.
[[maybe_unused]] const bool kOpenerIsReady = ReserveThreadStorage();

}  // namespace

bool ReserveThreadStorage() noexcept {
  static const Mark mark;
  if (mark.exists && pthread_getspecific(mark.key) != nullptr) return true;
  // Enough for both blocks and the loader's list of them, even where each takes pages of its own.
  constexpr size_t kRoom = 32 << 10;
  void* volatile room = std::malloc(kRoom);
  if (room == nullptr) return false;
  std::free(room);
  touched = std::uncaught_exceptions();
  if (mark.exists) pthread_setspecific(mark.key, &mark);
  return true;
}

}  // namespace runnel
