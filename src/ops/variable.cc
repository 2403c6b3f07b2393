#include "ops/variable.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "base/tensor_util.h"
#include "ops/stored_weight.h"

namespace runnel {

void Variable::RequireValue() const {
  if (!value_) {
    Fail(StatusCode::kFailedPrecondition, "the variable '{}' has no value; run its initializer or restore it first",
         name);
  }
}

Tensor Variable::Read() const {
  const std::lock_guard lock(mutex_);
  RequireValue();
  return PlainValueForNow(*value_);
}

void Variable::View(FunctionRef<void(const Tensor&)> look) const {
  std::unique_lock lock(mutex_);
  RequireValue();
  const std::shared_lock viewing(viewing_);
  const Tensor value = PlainValueForNow(*value_);
  lock.unlock();
  look(value);
}

std::optional<Variable::Snapshot> Variable::Peek() const {
  const std::lock_guard lock(mutex_);
  return value_ ? std::optional(Snapshot{*value_, version()}) : std::nullopt;
}

std::optional<Variable::Snapshot> Variable::Speculate() {
  const std::lock_guard lock(mutex_);
  if (!value_) return std::nullopt;
  is_speculated_ = true;
  const std::shared_ptr<StoredWeight> weight = StoredWeight::Of(*value_);
  if (weight == nullptr) return Snapshot{*value_, version()};
  if (!IsStandIn(*value_)) value_ = weight->StandIn(value_->shape());
  return Snapshot{*weight->Find(value_->shape()), version()};
}

TensorShape Variable::shape() const {
  const std::lock_guard lock(mutex_);
  RequireValue();
  return value_->shape();
}

void Variable::Assign(Tensor value) {
  // Keras saves every weight under two names, which then share it. The unused one must not keep it in memory.
  if (kind_ == Kind::kResource && !value.RefCountIsOne()) {
    if (const std::shared_ptr<StoredWeight> weight = StoredWeight::Of(value)) value = weight->StandIn(value.shape());
  }
  const std::lock_guard lock(mutex_);
  if (!value_ || value_->shape() != value.shape() || value_->dtype() != value.dtype()) ++shape_version_;
  value_ = std::move(value);
  CountChange();
}

void Variable::BeginUpdate() {
  RequireValue();
  // Waits for the views. No new one can start.
  viewing_.lock();
  viewing_.unlock();
  if (IsStandIn(*value_)) value_ = PlainValue(*value_);
  if (kind_ == Kind::kResource && !value_->RefCountIsOne()) value_ = DeepCopy(*value_);
  // Counted first, since a change that fails half-way has still happened.
  ForgetContents();
  CountChange();
}

// Also after an update, since a compilation may meanwhile have read a reference variable that was half written.
void Variable::ForgetContents() {
  if (value_->buffer() != nullptr) value_->buffer()->ForgetSerial();
}

void Variable::CountChange() {
  ++version_;
  if (std::exchange(is_speculated_, false)) ++failed_speculations_;
}

void Variable::Update(FunctionRef<void(Tensor&)> change) {
  const std::lock_guard lock(mutex_);
  BeginUpdate();
  change(*value_);
  ForgetContents();
}

void Variable::UpdateAll(Span<Variable* const> variables, FunctionRef<void(Span<Tensor* const>)> change) {
  std::vector<Variable*> distinct(variables.begin(), variables.end());
  std::sort(distinct.begin(), distinct.end(), std::less<>());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  std::vector<std::unique_lock<std::mutex>> locks;
  for (Variable* variable : distinct) {
    locks.emplace_back(variable->mutex_);
    variable->BeginUpdate();
  }
  std::vector<Tensor*> values;
  for (Variable* variable : variables) values.push_back(&*variable->value_);
  change(values);
  for (Variable* variable : distinct) variable->ForgetContents();
}

bool Variable::Destroy() {
  const std::lock_guard lock(mutex_);
  ++shape_version_;
  CountChange();
  return std::exchange(value_, std::nullopt).has_value();
}

}  // namespace runnel
