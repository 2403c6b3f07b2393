#pragma once

#include <string>

#include "runnel/node.h"
#include "runnel/tensor.h"

namespace runnel {

// Lets tensors read a large constant where it lies in its node's NodeDef, so that a frozen graph's weights are held
// once. When the node is about to change or end, the loan takes those very bytes over, so its tensors stay valid and
// keep their values for as long as they live.
class ConstantLoan final : public TensorBuffer {
 public:
  // The tensor that `value` stands for, which is the attribute "value" of `node`. Its elements must not be written.
  // Safe from many threads while the node is not edited. Throws as TensorFromProto does.
  static Tensor Borrow(const Node& node, const TensorProto& value);

  // Comes before an edit that may touch the value. If tensors still read it, the node goes on with a copy.
  static void Recall(Node& node);
  // Comes before the value is destroyed, and may leave it empty.
  static void HandOver(Node& node) noexcept;

  bool OwnsMemory() const override { return false; }

 private:
  explicit ConstantLoan(std::string* lent) : lent_(lent) {}

  std::string* const lent_;  // In the node, until it hands the bytes over.
  std::string kept_;
};

}  // namespace runnel
