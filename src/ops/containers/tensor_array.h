#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/objects.h"
#include "ops/shape_context.h"

namespace runnel {

// The array of first-generation loops. Each item is written once and then read; a gradient array adds up its writes.
// Safe from many threads.
class TensorArray final : public Resource {
 public:
  struct Options {
    DataType dtype = DT_INVALID;
    Shape element_shape;
    bool grows = false;
    bool clear_after_read = true;
    bool identical_shapes = false;
    bool sums_writes = false;
  };

  TensorArray(const Options& options, int64_t size);

  int64_t size() const;
  // The items that Pack and Concat take: for a gradient array, as many as were unpacked or split into the original.
  int64_t packed_size() const;
  void RequireType(DataType dtype) const;
  // Adds to what is known of the items' shape, and returns all of it.
  Shape RefineShape(const Shape& shape);

  void Write(int64_t index, Tensor value);
  // Writes all the items, which must be as many as the array has unless it grows.
  void WriteAll(std::vector<Tensor> values);
  // An item that was not written gives zeros, if its shape is known.
  Tensor Read(int64_t index);

  // The gradient array for `source`, made on first use. Its items have `prefix` in front of the shape of ours.
  std::shared_ptr<TensorArray> Gradient(std::string_view source, const TensorShape& prefix);
  bool Destroy() override;

 private:
  struct Item {
    // Of type DT_INVALID until written. Its elements are released when they are cleared; a gradient array's items
    // start like that, with only the shape of the original's.
    Tensor value{DT_INVALID};
    bool read = false;
    bool cleared = false;
  };

  std::unique_lock<std::mutex> LockOpen() const;
  void Store(int64_t index, Tensor value);

  mutable std::mutex mutex_;
  Options options_;
  std::vector<Item> items_;
  std::optional<int64_t> unpacked_size_;
  bool has_summed_ = false;
  bool closed_ = false;
  std::map<std::string, std::shared_ptr<TensorArray>, std::less<>> gradients_;
};

}  // namespace runnel
