#include "base/huge_page_resource.h"

#include <cstdlib>

#include "base/memory.h"

namespace runnel {
namespace {

class Resource final : public std::pmr::memory_resource {
  void* do_allocate(size_t bytes, size_t /*alignment*/) override { return AllocateBytes(bytes); }
  void do_deallocate(void* block, size_t /*bytes*/, size_t /*alignment*/) override { std::free(block); }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

std::pmr::memory_resource* HugePageResource() {
  // Never destroyed, since sessions may outlive other statics.
  static auto* const resource = new Resource;
  return resource;
}

}  // namespace runnel
