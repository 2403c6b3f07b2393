#pragma once

#include <cstddef>

namespace runnel {

// RESOURCE_EXHAUSTED for more than the machine has or its container allows. The kernel would promise that much, and
// then kill the process that touches it.
void RequireMemoryFor(size_t bytes);

// As malloc, but throws RESOURCE_EXHAUSTED, at once where RequireMemoryFor does. Large blocks ask for huge pages,
// which spares weights and slots most of their page faults and TLB misses.
void* AllocateBytes(size_t bytes);

}  // namespace runnel
