#include "base/memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/huge_region.h"

namespace runnel {
namespace {

constexpr size_t kHugePage = HugeRegion::kPageBytes;

double MemoryLimit() {
  struct sysinfo machine = {};
  if (sysinfo(&machine) != 0) return CgroupMemoryLimit(0);
  const double unit = machine.mem_unit;
  const double swap = unit * static_cast<double>(machine.totalswap);
  return std::min(unit * static_cast<double>(machine.totalram) + swap, CgroupMemoryLimit(swap));
}

}  // namespace

void RequireMemoryFor(size_t bytes) {
  // No process runs in less, and asking takes several files.
  constexpr size_t kAlwaysAllowed = 16 << 20;
  // A container can be resized, so the limit is read again before a refusal and before any block whose first use
  // takes far longer than that.
  constexpr size_t kAlwaysAsked = 256 << 20;
  static std::atomic<double> known{0};
  const auto wanted = static_cast<double>(bytes);
  if (bytes <= kAlwaysAllowed || (bytes < kAlwaysAsked && wanted <= known.load(std::memory_order_relaxed))) return;
  const double limit = MemoryLimit();
  known.store(limit, std::memory_order_relaxed);
  if (wanted > limit) {
    Fail(StatusCode::kResourceExhausted,
         "cannot allocate {} bytes, which is more than the {:.0f} that the machine has or its container allows", bytes,
         limit);
  }
}

void* AllocateBytes(size_t bytes) {
  const bool large = bytes >= kHugePage;
  if (large) RequireMemoryFor(bytes);
  void* block = std::malloc(bytes);
  if (block == nullptr) FailAllocation(bytes);
  if (large) {
    const size_t skip = -reinterpret_cast<uintptr_t>(block) % kHugePage;
    const size_t length = (bytes - skip) / kHugePage * kHugePage;
    if (length > 0) madvise(static_cast<char*>(block) + skip, length, MADV_HUGEPAGE);
  }
  return block;
}

}  // namespace runnel
