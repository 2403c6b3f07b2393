#ifndef RUNNEL_STATUS_OR_H_
#define RUNNEL_STATUS_OR_H_

#include <optional>
#include <type_traits>
#include <utility>

#include "runnel/status.h"

namespace runnel {

#if RUNNEL_ABSEIL_STATUS
using absl::StatusOr;
#else
// A value, or the reason why there is none. Asking for a missing value throws a StatusError.
template <typename T>
class StatusOr {
  template <typename U>
  static constexpr bool kIsValue = !std::is_same_v<U, Status> && !std::is_same_v<U, StatusOr>;

 public:
  using value_type = T;

  StatusOr() : status_(StatusCode::kUnknown, "") {}
  StatusOr(const Status& error) : status_(error.ok() ? Status(StatusCode::kInternal, "OK is not a value") : error) {}
  template <typename U = T, typename = std::enable_if_t<kIsValue<std::decay_t<U>> && std::is_convertible_v<U&&, T>>>
  StatusOr(U&& value) : value_(std::forward<U>(value)) {}  // NOLINT(bugprone-forwarding-reference-overload)
  template <typename U, typename = std::enable_if_t<!std::is_same_v<U, T> && std::is_convertible_v<U, T>>>
  StatusOr(StatusOr<U> other) : status_(other.status()) {
    if (other.ok()) value_.emplace(*std::move(other));
  }
  template <typename... Arguments>
  explicit StatusOr(std::in_place_t /*tag*/, Arguments&&... arguments)
      : value_(std::in_place, std::forward<Arguments>(arguments)...) {}

  template <typename... Arguments>
  T& emplace(Arguments&&... arguments) {
    T& made = value_.emplace(std::forward<Arguments>(arguments)...);
    status_ = Status();
    return made;
  }

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }
  void IgnoreError() const {}

  T& value() & { return Checked(*this); }
  const T& value() const& { return Checked(*this); }
  T&& value() && { return std::move(Checked(*this)); }
  T value_or(T fallback) const& { return value_.value_or(std::move(fallback)); }
  T value_or(T fallback) && { return std::move(value_).value_or(std::move(fallback)); }
  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T&& operator*() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  template <typename Self>
  static auto& Checked(Self& self) {
    if (!self.value_.has_value()) throw StatusError(self.status_);
    return *self.value_;
  }

  Status status_;
  std::optional<T> value_;
};
#endif

}  // namespace runnel

#endif  // RUNNEL_STATUS_OR_H_
