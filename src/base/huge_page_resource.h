#pragma once

#include <memory_resource>

namespace runnel {

// AllocateBytes for the standard containers, with malloc's alignment. Safe from many threads.
std::pmr::memory_resource* HugePageResource();

}  // namespace runnel
