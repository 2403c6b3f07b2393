#include "ops/slots.h"

#include <utility>

#include "base/huge_region.h"

namespace runnel {
namespace {

// Less than this is not worth giving back.
constexpr int64_t kSlackBytes = 1 << 20;
constexpr int64_t kReturnedBytes = 128 << 10;

int64_t WholeLines(int64_t bytes) {
  constexpr int64_t kLine = Tensor::kAlignment;
  return std::max<int64_t>(1, (bytes + kLine - 1) / kLine) * kLine;
}

}  // namespace

void Slots::Vacate(Slot& slot) {
  // Its place is in the block or in the heap, and either would keep the pages.
  if (slot.capacity >= kReturnedBytes) HugeRegion::Return(static_cast<char*>(slot.data), slot.capacity);
  slot = {.peak = slot.peak};
}

void Slots::Grow(Slot& slot, int64_t bytes) {
  // With room to spare, so that a value that grows on each iteration or request seldom moves.
  const int64_t capacity = std::max(bytes, slot.capacity + slot.capacity / 2);
  Vacate(slot);
  slot.own = Tensor(DT_UINT8, {std::max<int64_t>(capacity, 1)});
  slot.data = slot.own.data();
  slot.capacity = capacity;
  has_grown_ = true;
}

void Slots::Gather() {
  int64_t total = 0;
  for (Slot& slot : slots_) {
    Vacate(slot);
    total += WholeLines(slot.peak);
  }
  block_ = Tensor();
  block_ = Tensor(DT_UINT8, {total});
  char* next = block_.base<char>();
  for (Slot& slot : slots_) {
    slot.capacity = WholeLines(slot.peak);
    slot.data = std::exchange(next, next + slot.capacity);
  }
}

void Slots::Expect(Span<const int64_t> bytes) {
  Provide(bytes.size());
  bool fits = true;
  for (size_t i = 0; i < bytes.size(); ++i) {
    fits = fits && bytes[i] <= slots_[i].capacity;
    slots_[i].peak = std::max(slots_[i].peak, bytes[i]);
  }
  if (!fits) Gather();
}

void Slots::Release() {
  std::ranges::fill(slots_, Slot());
  block_ = Tensor();
}

void Slots::Tidy() {
  int64_t used = 0;
  int64_t apart = 0;
  for (const Slot& slot : slots_) {
    used += slot.peak;
    apart += slot.own.NumElements();
  }
  const bool is_settled = !std::exchange(has_grown_, false);
  if (block_.NumElements() + apart > 2 * used + kSlackBytes ||
      (is_settled && apart > block_.NumElements() + kSlackBytes))
    Gather();
  for (Slot& slot : slots_) slot.peak = 0;
}

}  // namespace runnel
