#include "ops/variable.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "base/tensor_util.h"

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
  return *value_;
}

std::optional<Variable::Snapshot> Variable::Peek() const {
  const std::lock_guard lock(mutex_);
  return value_ ? std::optional(Snapshot{*value_, version()}) : std::nullopt;
}

void Variable::Assign(Tensor value) {
  const std::lock_guard lock(mutex_);
  if (!value_ || value_->shape() != value.shape() || value_->dtype() != value.dtype()) ++shape_version_;
  value_ = std::move(value);
  ++version_;
}

void Variable::MakeWritable() {
  RequireValue();
  if (kind_ == Kind::kResource && !value_->RefCountIsOne()) value_ = DeepCopy(*value_);
}

void Variable::CountChange() {
  if (value_->buffer() != nullptr) value_->buffer()->ForgetSerial();
  ++version_;
}

void Variable::Update(FunctionRef<void(Tensor&)> change) {
  const std::lock_guard lock(mutex_);
  MakeWritable();
  // Counted first, since a change that fails half-way has still happened.
  CountChange();
  change(*value_);
}

void Variable::UpdateAll(Span<Variable* const> variables, FunctionRef<void(Span<Tensor* const>)> change) {
  std::vector<Variable*> distinct(variables.begin(), variables.end());
  std::sort(distinct.begin(), distinct.end(), std::less<>());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  std::vector<std::unique_lock<std::mutex>> locks;
  for (Variable* variable : distinct) {
    locks.emplace_back(variable->mutex_);
    variable->MakeWritable();
    variable->CountChange();
  }
  std::vector<Tensor*> values;
  for (Variable* variable : variables) values.push_back(&*variable->value_);
  change(values);
}

bool Variable::Destroy() {
  const std::lock_guard lock(mutex_);
  ++shape_version_;
  ++version_;
  return std::exchange(value_, std::nullopt).has_value();
}

}  // namespace runnel
