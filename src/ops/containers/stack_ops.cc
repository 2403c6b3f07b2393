// The stacks in which first-generation loops keep values for their gradients. A stack lives as long as its handle.

#include <mutex>
#include <utility>

#include "ops/state/handles.h"

namespace runnel {
namespace {

class Stack final : public Resource {
 public:
  // A negative `max_size` is no limit.
  Stack(DataType dtype, int64_t max_size) : dtype_(dtype), max_size_(max_size) {}

  void Push(const Tensor& item) {
    const auto lock = LockOpen();
    Require(item.dtype() == dtype_, "the stack holds {}, but is given {}", dtype_, item.dtype());
    Require(max_size_ < 0 || items_.size() < max_size_, "the stack is full, at its max_size of {}", max_size_);
    items_.push_back(item);
  }

  Tensor Pop() {
    const auto lock = LockOpen();
    Require(!items_.empty(), "cannot pop from an empty stack");
    Tensor item = std::move(items_.back());
    items_.pop_back();
    return item;
  }

  bool Destroy() override {
    const std::lock_guard lock(mutex_);
    items_.clear();
    return !std::exchange(closed_, true);
  }

 private:
  std::unique_lock<std::mutex> LockOpen() {
    std::unique_lock lock(mutex_);
    Require(!closed_, "the stack has already been closed");
    return lock;
  }

  const DataType dtype_;
  const int64_t max_size_;
  std::mutex mutex_;
  std::vector<Tensor> items_;
  bool closed_ = false;
};

Stack& StackInput(KernelContext& k) { return InputResource<Stack>(k, 0, "stack"); }

void Create(KernelContext& k) {
  const int64_t max_size = k.num_inputs() > 0 ? ScalarInt(k.input(0)) : -1;
  SetHandlePair(k, 0, HandleTensor(std::make_shared<Stack>(k.attrs().Type("elem_type"), max_size)));
}

void PushShape(ShapeContext& c) { c.set_output(0, c.input(1)); }

void Push(KernelContext& k) {
  StackInput(k).Push(k.input(1));
  k.set_output(0, k.input(1));
}

void Pop(KernelContext& k) { SetCheckedOutput(k, 0, StackInput(k).Pop()); }

void Close(KernelContext& k) { StackInput(k).Destroy(); }

const OpRecord kOps[] = {
    {.name = "Stack", .shape = HandlePairShape, .run = Create},
    {.name = "StackV2", .shape = HandlePairShape, .run = Create},
    {.name = "StackPush", .shape = PushShape, .run = Push},
    {.name = "StackPushV2", .shape = PushShape, .run = Push},
    {.name = "StackPop", .shape = NoShapes, .run = Pop},
    {.name = "StackPopV2", .shape = NoShapes, .run = Pop},
    {.name = "StackClose", .shape = NoShapes, .run = Close},
    {.name = "StackCloseV2", .shape = NoShapes, .run = Close},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
