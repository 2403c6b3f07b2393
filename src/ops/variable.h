#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>

#include "base/function_ref.h"
#include "base/objects.h"
#include "runnel/tensor.h"

namespace runnel {

// A resource variable or a reference variable. Plans treat one that they do not write as a constant, so every change
// goes through this class, which counts them. Safe from many threads.
class Variable final : public Resource {
 public:
  // A reference variable is updated in place, as in TensorFlow, so earlier reads see later writes. A resource
  // variable copies its elements first if a read still holds them.
  enum class Kind : uint8_t { kResource, kReference };
  struct Snapshot {
    Tensor value;  // May be a stand-in; see ops/stored_weight.h.
    uint64_t version;
  };

  Variable(Kind kind, DataType dtype) : kind_(kind), dtype_(dtype) {}

  Kind kind() const { return kind_; }
  // As declared.
  DataType dtype() const { return dtype_; }
  bool is_initialized() const { return Peek().has_value(); }

  // Shares the elements. FAILED_PRECONDITION if there is no value.
  Tensor Read() const;
  // Fails likewise.
  TensorShape shape() const;
  // As Read, for the length of a call. An update waits for it to end, where a tensor from Read would make it copy.
  void View(FunctionRef<void(const Tensor&)> look) const;
  std::optional<Snapshot> Peek() const;
  // Peek for a plan that takes the value as a constant. From now on the elements need memory only until it packs them.
  std::optional<Snapshot> Speculate();
  // Replaces the value, whatever its shape.
  void Assign(Tensor value);
  // Lets `change` overwrite the elements under the variable's lock; it must not touch this variable otherwise.
  // FAILED_PRECONDITION if there is no value.
  void Update(FunctionRef<void(Tensor&)> change);
  // The same for several variables, which are locked in a fixed order and may repeat.
  static void UpdateAll(Span<Variable* const> variables, FunctionRef<void(Span<Tensor* const>)> change);
  bool Destroy() override;

  // Grows with every change; the second only when the shape changes, or the value comes or goes.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }
  uint64_t shape_version() const { return shape_version_.load(std::memory_order_acquire); }
  // Grows when any variable changes that has been speculated since its last change.
  static uint64_t failed_speculations() { return failed_speculations_.load(std::memory_order_acquire); }

 private:
  void RequireValue() const;
  void BeginUpdate();
  void ForgetContents();
  void CountChange();

  static inline std::atomic<uint64_t> failed_speculations_{0};

  const Kind kind_;
  const DataType dtype_;
  mutable std::mutex mutex_;
  mutable std::shared_mutex viewing_;  // Taken under the other, so that views cannot starve an update.
  std::optional<Tensor> value_;
  bool is_speculated_ = false;
  std::atomic<uint64_t> version_{0};
  std::atomic<uint64_t> shape_version_{0};
};

// The variable of a resource or reference input.
inline Variable& VariableOf(const Tensor& handle) { return ResourceOf<Variable>(handle, "variable"); }

}  // namespace runnel
