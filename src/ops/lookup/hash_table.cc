// Entries lie side by side in the order they came, and an index with linear probing finds them.

#include <algorithm>
#include <bit>
#include <functional>
#include <string_view>
#include <vector>

#include "base/tensor_util.h"
#include "ops/containers/items.h"
#include "ops/lookup/table.h"

namespace runnel {
namespace {

class HashTable final : public LookupTable {
 public:
  HashTable(const Schema& schema, bool read_only) : LookupTable(schema), read_only_(read_only) { Clear(); }

 private:
  struct Slot {
    uint64_t hash = 0;
    int64_t row = kMissing;
  };

  // One-to-one for integers, which are therefore equal if their hashes are. The table's address keeps a file from
  // choosing keys that collide; no result depends on it.
  uint64_t Hash(const Tensor& keys, int64_t i) const {
    uint64_t bits = keys.dtype() == DT_INT64   ? keys.base<int64_t>()[i]
                    : keys.dtype() == DT_INT32 ? keys.base<int32_t>()[i]
                                               : std::hash<std::string_view>()(keys.base<tstring>()[i]);
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    bits = (bits ^ reinterpret_cast<uintptr_t>(this)) * kOdd;
    return (bits ^ (bits >> 32)) * kOdd;
  }

  size_t FirstSlot(uint64_t hash) const { return hash >> (std::countl_zero(slots_.size()) + 1); }
  size_t Next(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  // The slot of key i, or the free one where it would go.
  size_t Probe(const Tensor& keys, int64_t i, uint64_t hash) const {
    size_t at = FirstSlot(hash);
    for (; slots_[at].row != kMissing; at = Next(at)) {
      if (slots_[at].hash != hash) continue;
      if (keys.dtype() != DT_STRING || keys.base<tstring>()[i] == keys_.base<tstring>()[slots_[at].row]) break;
    }
    return at;
  }
  size_t Probe(const Tensor& keys, int64_t i) const { return Probe(keys, i, Hash(keys, i)); }

  int64_t width() const { return schema().value_shape.num_elements(); }

  void Reserve(int64_t entries) {
    if (entries <= keys_.NumElements()) return;
    entries = std::max(entries, 2 * size_);
    Tensor keys(schema().key_type, {entries});
    Tensor values(schema().value_type, {entries, width()});
    CopyElements(keys, 0, keys_, 0, size_);
    CopyElements(values, 0, values_, 0, size_ * width());
    // At most half full, which keeps the search for a missing key short.
    std::vector<Slot> slots(std::bit_ceil(2 * static_cast<size_t>(entries)));
    keys_ = std::move(keys);
    values_ = std::move(values);
    slots.swap(slots_);
    for (const Slot& slot : slots) {
      if (slot.row == kMissing) continue;
      size_t at = FirstSlot(slot.hash);
      while (slots_[at].row != kMissing) at = Next(at);
      slots_[at] = slot;
    }
  }

  // Closes the gap, so that every entry can still be reached from its first slot.
  void FreeSlot(size_t gap) {
    const size_t mask = slots_.size() - 1;
    for (size_t at = Next(gap); slots_[at].row != kMissing; at = Next(at)) {
      if (((at - FirstSlot(slots_[at].hash)) & mask) < ((at - gap) & mask)) continue;
      slots_[gap] = slots_[at];
      gap = at;
    }
    slots_[gap] = {};
  }

  int64_t DoSize() const override { return size_; }
  const Tensor& stored_values() const override { return values_; }
  bool is_read_only() const override { return read_only_; }

  void FindRows(const Tensor& keys, int64_t first, Span<int64_t> rows) const override {
    // Two passes, so that the cache misses of a large table overlap.
    for (int64_t i = 0; i < rows.size(); ++i) {
      rows[i] = static_cast<int64_t>(Hash(keys, first + i));
      __builtin_prefetch(&slots_[FirstSlot(rows[i])]);
    }
    for (int64_t i = 0; i < rows.size(); ++i) rows[i] = slots_[Probe(keys, first + i, rows[i])].row;
  }

  void DoInsert(const Tensor& keys, const Tensor& values) override {
    Reserve(size_ + keys.NumElements());
    for (int64_t i = 0; i < keys.NumElements(); ++i) {
      const uint64_t hash = Hash(keys, i);
      Slot& slot = slots_[Probe(keys, i, hash)];
      const bool is_new = slot.row == kMissing;
      if (!is_new && read_only_) RequireSameValue(slot.row, values, i);
      CopyElements(values_, (is_new ? size_ : slot.row) * width(), values, i * width(), width());
      if (is_new) {
        CopyElements(keys_, size_, keys, i, 1);
        slot = {hash, size_++};
      }
    }
  }

  void RequireSameValue(int64_t row, const Tensor& values, int64_t i) const {
    const Tensor old = values_.SubSlice(row);
    const Tensor given = values.Reshaped({values.NumElements(), 1}).SubSlice(i);
    if (SameContents(old, given)) return;
    Fail(StatusCode::kFailedPrecondition, "the key {} is given two values, {} and {}",
         keys_.SubSlice(row).SummarizeValue(1), old.SummarizeValue(1), given.SummarizeValue(1));
  }

  void DoRemove(const Tensor& keys) override {
    for (int64_t i = 0; i < keys.NumElements(); ++i) {
      const size_t at = Probe(keys, i);
      const int64_t row = slots_[at].row;
      if (row == kMissing) continue;
      const int64_t last = size_ - 1;
      if (row != last) {
        Slot& moved = slots_[Probe(keys_, last)];
        CopyElements(keys_, row, keys_, last, 1);
        CopyElements(values_, row * width(), values_, last * width(), width());
        moved.row = row;
      }
      FreeSlot(at);
      --size_;
    }
  }

  void DoImport(const Tensor& keys, const Tensor& values) override {
    CheckEntries(keys, values);
    if (read_only_ && size_ > 0) return RequireSameEntries(keys, values);
    Require(!read_only_ || keys.NumElements() > 0, "a read-only table cannot be initialized without keys");
    Clear();
    try {
      DoInsert(keys, values);
    } catch (...) {
      Clear();
      throw;
    }
  }

  // Initialisers are often run twice.
  void RequireSameEntries(const Tensor& keys, const Tensor& values) const {
    if (keys.NumElements() == size_) return;
    HashTable other(schema(), true);
    other.DoInsert(keys, values);
    if (other.size_ != size_)
      Fail(StatusCode::kFailedPrecondition, "the table was already initialized with other data");
  }

  std::pair<Tensor, Tensor> DoExport() const override {
    const TensorShape shape = TensorShape::From(StackedShape(size_, schema().value_shape));
    return {DeepCopy(keys_.Slice(0, size_)), DeepCopy(values_.Slice(0, size_)).Reshaped(shape)};
  }

  void Clear() override {
    slots_ = std::vector<Slot>(2);
    size_ = 0;
    keys_ = Tensor(schema().key_type);
    values_ = Tensor(schema().value_type);
  }

  const bool read_only_;
  int64_t size_ = 0;
  Tensor keys_;  // These two have room for more than size_ entries.
  Tensor values_;
  std::vector<Slot> slots_;
};

}  // namespace

std::shared_ptr<LookupTable> MakeHashTable(const LookupTable::Schema& schema, bool read_only) {
  return std::make_shared<HashTable>(schema, read_only);
}

}  // namespace runnel
