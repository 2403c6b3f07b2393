#include "ops/contraction/weight_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <mutex>

#include "base/error.h"

namespace runnel {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// Only the pages that are touched take memory.
constexpr size_t kRegionBytes = 32 * kHugePage;
// A model whose weights are all smaller than this is not worth a huge page.
constexpr size_t kSmallestBlock = size_t{96} << 10;

char* AlignUp(char* address, size_t alignment) { return address + -reinterpret_cast<uintptr_t>(address) % alignment; }

// Address space that blocks are cut from, each once. It lasts as long as any of them.
class Region {
 public:
  explicit Region(size_t bytes)
      : size_(bytes + kHugePage),
        start_(static_cast<char*>(mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    if (start_ == MAP_FAILED) Fail(StatusCode::kResourceExhausted, "cannot allocate {} bytes", bytes);
    madvise(start_, size_, MADV_HUGEPAGE);
    next_ = AlignUp(start_, kHugePage);
  }
  Region(const Region&) = delete;
  ~Region() { munmap(start_, size_); }

  // Null if there is no room.
  char* Take(size_t bytes) {
    char* block = AlignUp(next_, Tensor::kAlignment);
    if (block + bytes > start_ + size_) return nullptr;
    next_ = block + bytes;
    return block;
  }

 private:
  const size_t size_;
  char* const start_;
  char* next_;
};

// The region that a session's next blocks come from.
struct OpenRegion {
  mutable std::mutex mutex;
  mutable std::weak_ptr<Region> region;
};

void ReturnPages(char* block, size_t bytes) {
  const auto page = static_cast<size_t>(getpagesize());
  char* first = AlignUp(block, page);
  madvise(first, (block + bytes - first) / page * page, MADV_DONTNEED);
}

}  // namespace

std::shared_ptr<float> AllocateWeights(KernelContext& k, int64_t count) {
  const auto bytes = static_cast<size_t>(CheckedMul(count, sizeof(float)));
  if (bytes < kSmallestBlock) {
    const auto owner = std::make_shared<Tensor>(DT_FLOAT, TensorShape({count}));
    return {owner, owner->base<float>()};
  }
  const auto open = k.Derived<OpenRegion>({}, "open region", [] { return std::make_shared<OpenRegion>(); });
  std::unique_lock lock(open->mutex);
  std::shared_ptr<Region> region = open->region.lock();
  char* block = region != nullptr ? region->Take(bytes) : nullptr;
  if (block == nullptr) {
    open->region = region = std::make_shared<Region>(std::max(bytes, kRegionBytes));
    block = region->Take(bytes);
  }
  lock.unlock();
  // Threads that pack would meet in each new page, and all clear it.
  char* first = AlignUp(block, kHugePage);
  k.pool().Run((block + bytes - first + static_cast<ptrdiff_t>(kHugePage) - 1) / static_cast<ptrdiff_t>(kHugePage),
               [&](int64_t page, int /*worker*/) { first[page * kHugePage] = 0; });
  return {reinterpret_cast<float*>(block),
          [open, region, block, bytes](float* /*floats*/) { ReturnPages(block, bytes); }};
}

}  // namespace runnel
