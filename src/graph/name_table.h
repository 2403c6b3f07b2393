#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace runnel {

// Finds numbered things by their names, which it does not keep: `has_name(number, name)` says whether a thing has that
// one. It is a single flat array, since the nodes of a std::unordered_map would cost a large graph a tenth of its
// import in cache misses.
class NameTable {
 public:
  static constexpr int kAbsent = -1;

  // Makes room for this many names at once.
  void Reserve(size_t count) {
    if (2 * count > slots_.size()) Resize(std::bit_ceil(2 * count));
  }

  template <class HasName>
  int Find(std::string_view name, HasName has_name) const {
    return slots_[Probe(HashOf(name), [&](int number) { return has_name(number, name); })].number;
  }

  // False, and adds nothing, if the name is taken.
  template <class HasName>
  bool Insert(std::string_view name, int number, HasName has_name) {
    if (2 * size_ >= slots_.size()) Resize(2 * slots_.size());
    const uint32_t hash = HashOf(name);
    Slot& slot = slots_[Probe(hash, [&](int other) { return has_name(other, name); })];
    if (slot.number != kAbsent) return false;
    slot = {hash, number};
    ++size_;
    return true;
  }

 private:
  struct Slot {
    uint32_t hash = 0;
    int number = kAbsent;
  };

  static uint32_t HashOf(std::string_view name) { return static_cast<uint32_t>(std::hash<std::string_view>()(name)); }

  // The slot that matches, or else the first empty one.
  template <class Matches>
  size_t Probe(uint32_t hash, Matches matches) const {
    for (size_t next = hash;; ++next) {
      const size_t at = next & (slots_.size() - 1);
      if (slots_[at].number == kAbsent || (slots_[at].hash == hash && matches(slots_[at].number))) return at;
    }
  }

  void Resize(size_t count) {
    std::vector<Slot> old(count);
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.number != kAbsent) slots_[Probe(slot.hash, [](int) { return false; })] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  size_t size_ = 0;
};

}  // namespace runnel
