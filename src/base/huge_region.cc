#include "base/huge_region.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "base/error.h"
#include "base/memory.h"
#include "runnel/tensor.h"

namespace runnel {
namespace {

using Clock = std::chrono::steady_clock;

// Touching a huge page takes about 0.1 ms, and as many small ones 1 ms. But a virtual machine may have handed its free
// huge pages back to its host, and then each takes 7 ms, while its scattered small pages are still at hand.
constexpr auto kSlowTouch = std::chrono::microseconds(1500);
// Long enough for a model to start.
constexpr auto kAvoidance = std::chrono::seconds(2);
std::atomic<Clock::time_point> avoided_until;

char* AlignUp(char* address, size_t alignment) { return address + -reinterpret_cast<uintptr_t>(address) % alignment; }

char* Map(size_t bytes) {
  RequireMemoryFor(bytes);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) FailAllocation(bytes);
  return static_cast<char*>(start);
}

}  // namespace

HugeRegion::HugeRegion(size_t bytes) : size_(bytes + kPageBytes), start_(Map(size_)) {
  next_ = AlignUp(start_, kPageBytes);
  // A last page that would be partly empty stays in small ones.
  madvise(next_, bytes / kPageBytes * kPageBytes, MADV_HUGEPAGE);
}

HugeRegion::~HugeRegion() { munmap(start_, size_); }

char* HugeRegion::Take(size_t bytes) {
  char* block = AlignUp(next_, Tensor::kAlignment);
  if (block + bytes > start_ + size_) return nullptr;
  next_ = block + bytes;
  return block;
}

bool HugeRegion::PagesAreCheap() { return Clock::now() >= avoided_until.load(std::memory_order_relaxed); }

void HugeRegion::Touch(char* block, size_t bytes, ThreadPool& pool) {
  constexpr auto kPage = static_cast<ptrdiff_t>(kPageBytes);
  char* const end = block + bytes;
  const auto for_pages = [&](char* first, FunctionRef<void(char*)> visit) {
    pool.Run((end - first + kPage - 1) / kPage, [&](int64_t page, int /*worker*/) { visit(first + page * kPage); });
  };
  for_pages(AlignUp(block, kPageBytes), [](char* page) {
    if (!PagesAreCheap()) return;
    const Clock::time_point start = Clock::now();
    *static_cast<volatile char*>(page) = 0;
    if (Clock::now() - start > kSlowTouch) avoided_until.store(start + kAvoidance, std::memory_order_relaxed);
  });
  char* const first = AlignUp(block, getpagesize());
  if (PagesAreCheap() || first >= end) return;
  madvise(first, end - first, MADV_NOHUGEPAGE);
  for_pages(first, [&](char* piece) { madvise(piece, std::min(kPage, end - piece), MADV_POPULATE_WRITE); });
  // The kernel then joins them into huge ones in its own time.
  madvise(first, end - first, MADV_HUGEPAGE);
}

void HugeRegion::Return(char* block, size_t bytes) {
  const auto page = static_cast<ptrdiff_t>(getpagesize());
  char* first = AlignUp(block, page);
  if (const ptrdiff_t pages = (block + bytes - first) / page; pages > 0) madvise(first, pages * page, MADV_DONTNEED);
}

}  // namespace runnel
