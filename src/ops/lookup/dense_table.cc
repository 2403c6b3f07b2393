// A table whose buckets are two tensors. The hash and the order of probing are part of the checkpoint format.

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "base/tensor_util.h"
#include "ops/lookup/table.h"

namespace runnel {
namespace {

// MurmurHash64A, with TensorFlow's seed.
uint64_t HashText(std::string_view text) {
  constexpr uint64_t kSeed = 0xDECAFCAFFE;
  constexpr uint64_t kMultiplier = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t x) { return x ^ (x >> 47); };
  uint64_t hash = kSeed ^ (text.size() * kMultiplier);
  while (!text.empty()) {
    uint64_t word = 0;
    const size_t taken = text.copy(reinterpret_cast<char*>(&word), sizeof word);
    hash = (hash ^ (taken == sizeof word ? fold(word * kMultiplier) * kMultiplier : word)) * kMultiplier;
    text.remove_prefix(taken);
  }
  return fold(fold(hash) * kMultiplier);
}

// One key within a tensor of keys.
struct Key {
  const Tensor& keys;
  int64_t row;
};

class DenseTable final : public LookupTable {
 public:
  DenseTable(const Schema& schema, const Tensor& empty_key, const Tensor& deleted_key, int64_t buckets, float max_load)
      : LookupTable(schema),
        key_width_(schema.key_shape.num_elements()),
        value_width_(schema.value_shape.num_elements()),
        max_load_(max_load),
        first_buckets_(buckets),
        empty_(DeepCopy(empty_key)),
        deleted_(DeepCopy(deleted_key)) {
    Clear();
  }

 private:
  struct Buckets {
    int64_t count() const { return keys.dim_size(0); }
    Tensor keys;
    Tensor values;
  };
  // Where a key is, and failing that where it would go.
  struct Place {
    int64_t found = kMissing;
    int64_t free = kMissing;
  };

  uint64_t Hash(Key key) const {
    uint64_t hash = 0;
    for (int64_t i = key.row * key_width_; i < (key.row + 1) * key_width_; ++i) {
      const uint64_t part = key.keys.dtype() == DT_INT64   ? key.keys.base<int64_t>()[i]
                            : key.keys.dtype() == DT_INT32 ? key.keys.base<int32_t>()[i]
                                                           : HashText(key.keys.base<tstring>()[i]);
      if (key_width_ == 1) return part;
      hash ^= part + 0x9e3779b97f4a7800 + (hash << 10) + (hash >> 4);
    }
    return hash;
  }

  template <class T>
  bool EqualAs(Key a, Key b) const {
    const T* first = a.keys.base<T>() + a.row * key_width_;
    const T* second = b.keys.base<T>() + b.row * key_width_;
    return first[0] == second[0] && std::equal(first + 1, first + key_width_, second + 1);
  }
  bool Equal(Key a, Key b) const {
    const DataType type = a.keys.dtype();
    return type == DT_INT64   ? EqualAs<int64_t>(a, b)
           : type == DT_INT32 ? EqualAs<int32_t>(a, b)
                              : EqualAs<tstring>(a, b);
  }

  bool IsMarker(Key key) const { return Equal(key, {empty_, 0}) || Equal(key, {deleted_, 0}); }
  Key Usable(Key key) const {
    Require(!IsMarker(key), "the table's empty_key and deleted_key cannot be used as keys");
    return key;
  }

  Place Probe(const Buckets& buckets, Key key) const {
    const int64_t mask = buckets.count() - 1;
    Place place;
    auto at = static_cast<int64_t>(Hash(key) & mask);
    for (int64_t step = 1; step <= buckets.count(); at = (at + step++) & mask) {
      const Key here{buckets.keys, at};
      if (Equal(here, key)) return {.found = at};
      const bool is_empty = Equal(here, {empty_, 0});
      if (place.free == kMissing && (is_empty || Equal(here, {deleted_, 0}))) place.free = at;
      if (is_empty) break;
    }
    return place;
  }

  // Returns whether the key is new. There must be room.
  bool Put(Buckets& buckets, Key key, const Tensor& values) const {
    const Place place = Probe(buckets, key);
    const int64_t at = place.found != kMissing ? place.found : place.free;
    CopyElements(buckets.values, at * value_width_, values, key.row * value_width_, value_width_);
    CopyElements(buckets.keys, at * key_width_, key.keys, key.row * key_width_, key_width_);
    return place.found == kMissing;
  }

  // Makes the entries of `from` the table's, in at least `count` buckets and with room for `entries`.
  void Rebuild(const Buckets& from, int64_t count, int64_t entries) {
    while (IsCrowded(entries, count)) count = CheckedMul(count, 2);
    Buckets buckets{Tensor(schema().key_type, {count, key_width_}), Zeros(schema().value_type, {count, value_width_})};
    for (int64_t at = 0; at < count; ++at) CopyElements(buckets.keys, at * key_width_, empty_, 0, key_width_);
    int64_t size = 0;
    for (int64_t row = 0; row < from.count(); ++row) {
      if (!IsMarker({from.keys, row}) && Put(buckets, {from.keys, row}, from.values)) ++size;
    }
    buckets_ = std::move(buckets);
    size_ = size;
    removals_ = 0;
  }

  bool IsCrowded(int64_t entries, int64_t buckets) const {
    return static_cast<double>(entries) > static_cast<float>(buckets) * max_load_;
  }

  int64_t DoSize() const override { return size_; }
  const Tensor& stored_values() const override { return buckets_.values; }

  void FindRows(const Tensor& keys, int64_t first, Span<int64_t> rows) const override {
    for (int64_t i = 0; i < rows.size(); ++i) rows[i] = Probe(buckets_, Usable({keys, first + i})).found;
  }

  void DoInsert(const Tensor& keys, const Tensor& values) override {
    const int64_t count = keys.NumElements() / key_width_;
    for (int64_t row = 0; row < count; ++row) Usable({keys, row});
    // Deleted buckets lengthen every search until they are swept away.
    if (IsCrowded(size_ + count, buckets_.count()) || removals_ > buckets_.count()) {
      Rebuild(buckets_, buckets_.count(), size_ + count);
    }
    for (int64_t row = 0; row < count; ++row) size_ += Put(buckets_, {keys, row}, values) ? 1 : 0;
  }

  void DoRemove(const Tensor& keys) override {
    for (int64_t row = 0; row < keys.NumElements() / key_width_; ++row) {
      const int64_t at = Probe(buckets_, Usable({keys, row})).found;
      if (at == kMissing) continue;
      CopyElements(buckets_.keys, at * key_width_, deleted_, 0, key_width_);
      --size_;
      ++removals_;
    }
  }

  void DoImport(const Tensor& keys, const Tensor& values) override {
    Require(keys.dtype() == schema().key_type && values.dtype() == schema().value_type,
            "the table maps {} to {}, not {} to {}", schema().key_type, schema().value_type, keys.dtype(),
            values.dtype());
    const int64_t count = keys.NumElements() / key_width_;
    Require(keys.dims() > 0 && values.dims() > 0 && keys.dim_size(0) == count && values.dim_size(0) == count,
            "keys of shape {} and values of shape {} are not the buckets of this table", keys.shape(), values.shape());
    const Buckets given{keys.Reshaped({count, key_width_}), values.Reshaped({count, value_width_})};
    // Buckets that were exported stay as they are; any other list of entries is hashed.
    bool in_place = std::has_single_bit(static_cast<uint64_t>(count));
    int64_t entries = 0;
    for (int64_t row = 0; row < count; ++row) {
      if (IsMarker({keys, row})) continue;
      ++entries;
      in_place = in_place && Probe(given, {keys, row}).found == row;
    }
    if (!in_place) return Rebuild(given, first_buckets_, entries);
    buckets_ = {DeepCopy(given.keys), DeepCopy(given.values)};
    size_ = entries;
  }

  std::pair<Tensor, Tensor> DoExport() const override { return {DeepCopy(buckets_.keys), DeepCopy(buckets_.values)}; }

  void Clear() override { Rebuild({}, first_buckets_, 0); }

  const int64_t key_width_;
  const int64_t value_width_;
  const float max_load_;
  const int64_t first_buckets_;
  const Tensor empty_;
  const Tensor deleted_;
  Buckets buckets_;
  int64_t size_ = 0;
  int64_t removals_ = 0;  // Since the last rebuild.
};

}  // namespace

std::shared_ptr<LookupTable> MakeDenseTable(const LookupTable::Schema& schema, const Tensor& empty_key,
                                            const Tensor& deleted_key, int64_t buckets, float max_load) {
  Require(max_load > 0 && max_load < 1, "max_load_factor must be between 0 and 1, but is {}", max_load);
  Require(buckets >= 4 && std::has_single_bit(static_cast<uint64_t>(buckets)),
          "initial_num_buckets must be a power of two, at least 4, but is {}", buckets);
  Require(schema.value_shape.rank() <= 1, "a value must be a scalar or a vector, not of shape {}", schema.value_shape);
  Require(empty_key.dims() <= 1 && empty_key.NumElements() > 0 && empty_key.IsSameSize(deleted_key),
          "empty_key and deleted_key must be scalars or vectors of one length, not of shapes {} and {}",
          empty_key.shape(), deleted_key.shape());
  Require(!SameContents(empty_key, deleted_key), "empty_key and deleted_key must differ");
  return std::make_shared<DenseTable>(schema, empty_key, deleted_key, buckets, max_load);
}

}  // namespace runnel
