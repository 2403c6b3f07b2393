#pragma once

#include <cstddef>

namespace runnel {

// As malloc, but throws RESOURCE_EXHAUSTED, at once for more than the machine has. Large blocks ask for huge pages,
// which spares weights and arenas most of their page faults and TLB misses.
void* AllocateBytes(size_t bytes);

}  // namespace runnel
