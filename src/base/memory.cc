#include "base/memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <cstdint>
#include <cstdlib>

#include "base/error.h"
#include "base/huge_region.h"

namespace runnel {
namespace {

constexpr size_t kHugePage = HugeRegion::kPageBytes;

// The kernel may promise more than it has, and then kills the process that touches it.
bool ExceedsMachine(size_t bytes) {
  struct sysinfo machine = {};
  return sysinfo(&machine) == 0 && bytes / machine.mem_unit > machine.totalram + machine.totalswap;
}

}  // namespace

void* AllocateBytes(size_t bytes) {
  const bool large = bytes >= kHugePage;
  if (bytes >= 128 * kHugePage && ExceedsMachine(bytes)) {
    Fail(StatusCode::kResourceExhausted, "cannot allocate {} bytes, which is more than the machine has", bytes);
  }
  void* block = std::malloc(bytes);
  if (block == nullptr) FailAllocation(bytes);
  if (large && HugeRegion::PagesAreCheap()) {
    const size_t skip = -reinterpret_cast<uintptr_t>(block) % kHugePage;
    const size_t length = (bytes - skip) / kHugePage * kHugePage;
    if (length > 0) madvise(static_cast<char*>(block) + skip, length, MADV_HUGEPAGE);
  }
  return block;
}

}  // namespace runnel
