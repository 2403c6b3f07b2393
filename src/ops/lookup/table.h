#pragma once

#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <utility>

#include "base/objects.h"
#include "base/thread_pool.h"
#include "runnel/tensor.h"

namespace runnel {

// A map from keys to values, each of one type and shape. A tensor of keys has any leading dimensions, followed by those
// of a key; its values have the same leading ones. Safe from many threads.
class LookupTable : public Resource {
 public:
  struct Schema {
    DataType key_type;
    DataType value_type;
    TensorShape key_shape;
    TensorShape value_shape;
  };

  explicit LookupTable(Schema schema) : schema_(std::move(schema)) {}

  const Schema& schema() const { return schema_; }
  // The shape of the values of these keys, which it checks.
  TensorShape ValuesShape(const Tensor& keys) const;

  int64_t Size() const;
  // `values` has ValuesShape(keys). `fallback` is one value for all the missing keys, or has one for each key.
  void Find(const Tensor& keys, const Tensor& fallback, Tensor& values, ThreadPool& pool) const;
  void Insert(const Tensor& keys, const Tensor& values);
  void Remove(const Tensor& keys);
  // Replaces the contents by what Export gave; initialises a table that is read-only.
  void Import(const Tensor& keys, const Tensor& values);
  std::pair<Tensor, Tensor> Export() const;
  bool Destroy() override;

  // Whether this is a read-only table that has its contents.
  bool IsSealed() const;

 protected:
  static constexpr int64_t kMissing = -1;

  void CheckEntries(const Tensor& keys, const Tensor& values) const;

  // These run under the table's lock, and on checked arguments except for those of DoImport.
  virtual int64_t DoSize() const = 0;
  // Sets rows[i] to the row of stored_values() for key `first + i`, or to kMissing.
  virtual void FindRows(const Tensor& keys, int64_t first, Span<int64_t> rows) const = 0;
  virtual const Tensor& stored_values() const = 0;
  virtual void DoInsert(const Tensor& keys, const Tensor& values) = 0;
  virtual void DoRemove(const Tensor& keys) = 0;
  virtual void DoImport(const Tensor& keys, const Tensor& values) = 0;
  virtual std::pair<Tensor, Tensor> DoExport() const = 0;
  virtual void Clear() = 0;
  virtual bool is_read_only() const { return false; }

 private:
  void RequireMutable() const;

  const Schema schema_;
  mutable std::shared_mutex mutex_;
};

// Keys are scalars. A read-only table gets its contents once, from Import.
std::shared_ptr<LookupTable> MakeHashTable(const LookupTable::Schema& schema, bool read_only);

// Its export is its buckets, laid out as TensorFlow's, so that checkpoints pass both ways. Keys have the type and shape
// of `empty_key`; that and `deleted_key` mark buckets, and cannot be used.
std::shared_ptr<LookupTable> MakeDenseTable(const LookupTable::Schema& schema, const Tensor& empty_key,
                                            const Tensor& deleted_key, int64_t buckets, float max_load);

}  // namespace runnel
