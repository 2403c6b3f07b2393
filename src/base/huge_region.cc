#include "base/huge_region.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/error.h"
#include "runnel/tensor.h"

namespace runnel {
namespace {

char* AlignUp(char* address, size_t alignment) { return address + -reinterpret_cast<uintptr_t>(address) % alignment; }

}  // namespace

HugeRegion::HugeRegion(size_t bytes)
    : size_(bytes + kPageBytes),
      start_(static_cast<char*>(mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  if (start_ == MAP_FAILED) Fail(StatusCode::kResourceExhausted, "cannot allocate {} bytes", bytes);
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

void HugeRegion::Touch(char* block, size_t bytes, ThreadPool& pool) {
  constexpr auto kPage = static_cast<ptrdiff_t>(kPageBytes);
  char* first = AlignUp(block, kPageBytes);
  pool.Run((block + bytes - first + kPage - 1) / kPage, [&](int64_t page, int /*worker*/) { first[page * kPage] = 0; });
}

void HugeRegion::Return(char* block, size_t bytes) {
  const auto page = static_cast<ptrdiff_t>(getpagesize());
  char* first = AlignUp(block, page);
  if (const ptrdiff_t pages = (block + bytes - first) / page; pages > 0) madvise(first, pages * page, MADV_DONTNEED);
}

}  // namespace runnel
