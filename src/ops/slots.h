#pragma once

// The memory of the values that no step keeps. A plan gives each a numbered slot, which it shares with values that are
// never alive at the same time. Slots grow to whatever sizes come, so warm runs allocate nothing for them.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runnel/span.h"
#include "runnel/tensor.h"

namespace runnel {

// For one thread at a time. Only Take may be called during a run.
class Slots {
 public:
  // Makes sure that there are so many.
  void Provide(size_t count) {
    if (slots_.size() < count) slots_.resize(count);
  }
  // At least `bytes`, aligned as tensors are. What the slot held is lost if it must grow.
  void* Take(int index, int64_t bytes) {
    Slot& slot = slots_[index];
    if (bytes > slot.capacity) [[unlikely]]
      Grow(slot, bytes);
    slot.peak = std::max(slot.peak, bytes);
    return slot.data;
  }

  // Makes room in one piece for a run that will probably need this much of each.
  void Expect(Span<const int64_t> bytes);
  // Ends a period of use. It gives back what that has left idle, and gathers slots that have stopped growing.
  void Tidy();
  // Gives all the memory back.
  void Release();
  int64_t capacity(int index) const { return slots_[index].capacity; }

 private:
  struct Slot {
    void* data = nullptr;
    int64_t capacity = -1;
    int64_t peak = 0;  // In this period.
    Tensor own;        // Its memory, unless that lies in the block.
  };

  static void Vacate(Slot& slot);
  void Grow(Slot& slot, int64_t bytes);
  // Gives each slot its peak in a new block, which huge pages can back.
  void Gather();

  std::vector<Slot> slots_;
  Tensor block_;
  bool has_grown_ = false;  // In this period.
};

}  // namespace runnel
