#include "ops/contraction/weight_memory.h"

#include <algorithm>
#include <cstddef>
#include <mutex>

#include "base/error.h"
#include "base/huge_region.h"

namespace runnel {
namespace {

// Only the pages that are touched take memory, but `ulimit -v` and strict overcommit count them all. So regions start
// small and grow.
constexpr size_t kLargestRegionBytes = 32 * HugeRegion::kPageBytes;
constexpr size_t kGrowth = 4;
// A model whose weights are all smaller than this is not worth a huge page.
constexpr size_t kSmallestBlock = size_t{96} << 10;

// The region that a session's next blocks come from.
struct OpenRegion {
  mutable std::mutex mutex;
  mutable std::weak_ptr<HugeRegion> region;
  mutable size_t next_bytes = HugeRegion::kSmallBytes;
};

}  // namespace

std::shared_ptr<float> AllocateWeights(KernelContext& k, int64_t count) {
  const auto bytes = static_cast<size_t>(CheckedMul(count, sizeof(float)));
  if (bytes < kSmallestBlock) {
    const auto owner = std::make_shared<Tensor>(DT_FLOAT, TensorShape({count}));
    return {owner, owner->base<float>()};
  }
  const auto open = k.Derived<OpenRegion>({}, "open region", [] { return std::make_shared<OpenRegion>(); });
  std::unique_lock lock(open->mutex);
  std::shared_ptr<HugeRegion> region = open->region.lock();
  char* block = region != nullptr ? region->Take(bytes) : nullptr;
  if (block == nullptr) {
    open->region = region = std::make_shared<HugeRegion>(std::max(bytes, open->next_bytes));
    open->next_bytes = std::min(kGrowth * open->next_bytes, kLargestRegionBytes);
    block = region->Take(bytes);
  }
  lock.unlock();
  return {reinterpret_cast<float*>(block),
          [open, region, block, bytes](float* /*floats*/) { HugeRegion::Return(block, bytes); }};
}

void TouchWeights(float* block, int64_t count, ThreadPool& pool) {
  if (const size_t bytes = count * sizeof(float); bytes >= kSmallestBlock)
    HugeRegion::Touch(reinterpret_cast<char*>(block), bytes, pool);
}

}  // namespace runnel
