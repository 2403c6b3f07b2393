#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "runnel/tensor.h"

namespace runnel {

// The items of a tensor list. One that is unset reads as a tensor of type DT_INVALID.
//
// They are the leaves of a wide tree whose nodes are shared between copies, and a change copies only the shared nodes
// on its way. So a loop that keeps or reads the older versions of a list stays linear, and unset items take no memory.
// Different copies may be used from different threads.
class ListItems {
 public:
  ListItems() = default;
  explicit ListItems(std::vector<Tensor> items);

  int64_t size() const { return size_; }
  // The reference lasts until this copy is changed.
  const Tensor& operator[](int64_t index) const;
  // In order.
  void ForEachSet(FunctionRef<void(int64_t index, const Tensor& item)> visit) const;

  void Set(int64_t index, Tensor item);
  void Push(Tensor item);
  Tensor Pop();
  // New items are unset.
  void Resize(int64_t size);
  // Takes the items of `other`, of the same size, where these are unset, and join(own, other's) where both are set.
  void Merge(const ListItems& other, FunctionRef<Tensor(const Tensor&, const Tensor&)> join);

  struct Node;

 private:
  // Null stands for a subtree without items. No item lies at or beyond size_.
  std::shared_ptr<Node> root_;
  // The levels of branches above the leaves: the fewest that size_ needs.
  int height_ = 0;
  int64_t size_ = 0;
};

}  // namespace runnel
