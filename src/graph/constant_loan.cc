#include "graph/constant_loan.h"

#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "graph/tensor_proto.h"
#include "runnel/proto/tensor.pb.h"

namespace runnel {
namespace {

// Copies of smaller constants cost little, and start on a cache line. It is also far above the length that a string
// holds within itself, so moving a lent string leaves its bytes where they are.
constexpr size_t kSmallestLoan = size_t{16} << 10;

// Whether the message holds the elements exactly as a tensor would. A stored bool may be any byte, so it never does.
bool IsLaidOutAsTensor(const TensorProto& value) {
  const std::string& bytes = value.tensor_content();
  const DataType type = value.dtype();
  if (type <= DT_INVALID || type > DT_UINT4 || type == DT_BOOL || !DataTypeCanUseMemcpy(type)) return false;
  const int size = DataTypeSize(type);
  return bytes.size() == CheckedMul(TensorShape(value.tensor_shape()).num_elements(), size) &&
         reinterpret_cast<uintptr_t>(bytes.data()) % size == 0;
}

}  // namespace

Tensor ConstantLoan::Borrow(const Node& node, const TensorProto& value) {
  if (value.tensor_content().size() < kSmallestLoan || node.def_given_out_ || !IsLaidOutAsTensor(value))
    return TensorFromProto(value);
  const TensorShape shape(value.tensor_shape());
  auto& bytes = const_cast<std::string&>(value.tensor_content());
  ConstantLoan* loan = node.loan_.load();
  if (loan == nullptr) {
    auto* const fresh = new ConstantLoan(&bytes);
    if (node.loan_.compare_exchange_strong(loan, fresh)) {
      loan = fresh;
    } else {
      fresh->Unref();
    }
  }
  Tensor tensor(value.dtype(), shape, bytes.data(), loan);
  loan->Ref();
  return tensor;
}

void ConstantLoan::Recall(Node& node) {
  ConstantLoan* const loan = node.loan_.load();
  if (loan == nullptr) return;
  if (!loan->RefCountIsOne()) {
    loan->kept_ = *loan->lent_;
    loan->kept_.swap(*loan->lent_);
  }
  node.loan_.exchange(nullptr)->Unref();
}

void ConstantLoan::HandOver(Node& node) noexcept {
  ConstantLoan* const loan = node.loan_.load();
  if (loan == nullptr) return;
  loan->kept_.swap(*loan->lent_);
  node.loan_.exchange(nullptr)->Unref();
}

}  // namespace runnel
