#pragma once

#include <cstddef>

#include "base/thread_pool.h"

namespace runnel {

// Address space for weights, in huge pages, which are cheaper to stream through and spread evenly over the caches.
// Blocks are cut from it, each once, and only the pages that are touched take memory. For one thread at a time.
//
// A new huge page takes from 0.1 ms to 7 ms, the latter in a virtual machine that has handed its free ones back to its
// host, while as many small pages take a steady 0.5 ms. So only a small region starts in huge pages. A larger one gets
// small pages, which the kernel joins in its own time.
class HugeRegion {
 public:
  static constexpr size_t kPageBytes = size_t{2} << 20;
  static constexpr size_t kSmallBytes = 2 * kPageBytes;

  // RESOURCE_EXHAUSTED if there is not that much.
  explicit HugeRegion(size_t bytes);
  HugeRegion(const HugeRegion&) = delete;
  HugeRegion& operator=(const HugeRegion&) = delete;
  ~HugeRegion();

  // Aligned as a tensor is. Null if there is no room.
  char* Take(size_t bytes);

  // Gives a new block its memory, which is several times quicker than a fault for each page.
  static void Touch(char* block, size_t bytes, ThreadPool& pool);
  // Frees the memory of a block that is no longer used, while others still are.
  static void Return(char* block, size_t bytes);

 private:
  const size_t size_;
  char* const start_;
  char* next_;
};

}  // namespace runnel
