#pragma once

#include <cstddef>

#include "base/thread_pool.h"

namespace runnel {

// Address space in huge pages, which are several times cheaper to touch for the first time and to stream through.
// Blocks are cut from it, each once, and only the pages that are touched take memory. For one thread at a time.
class HugeRegion {
 public:
  static constexpr size_t kPageBytes = size_t{2} << 20;

  // RESOURCE_EXHAUSTED if there is not that much.
  explicit HugeRegion(size_t bytes);
  HugeRegion(const HugeRegion&) = delete;
  HugeRegion& operator=(const HugeRegion&) = delete;
  ~HugeRegion();

  // Aligned as a tensor is. Null if there is no room.
  char* Take(size_t bytes);

  // False for a while after a huge page has been slower to touch than small ones. Safe from many threads.
  static bool PagesAreCheap();
  // Gives a new block its memory, in small pages while huge ones are not cheap. Threads that fill the block would
  // otherwise meet in a huge page, and all clear it.
  static void Touch(char* block, size_t bytes, ThreadPool& pool);
  // Frees the memory of a block that is no longer used, while others still are.
  static void Return(char* block, size_t bytes);

 private:
  const size_t size_;
  char* const start_;
  char* next_;
};

}  // namespace runnel
