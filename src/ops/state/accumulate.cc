#include "ops/state/accumulate.h"

#include "base/dispatch.h"
#include "base/objects.h"
#include "base/tensor_util.h"
#include "ops/state/lanes.h"

namespace runnel {
namespace {

// One more level of variants within variants, for as long as it lives.
class Nesting {
 public:
  Nesting() {
    constexpr int kDeepest = 100;
    if (depth_ == kDeepest) Fail(StatusCode::kResourceExhausted, "variants are nested more than {} deep", kDeepest);
    ++depth_;
  }
  ~Nesting() { --depth_; }

 private:
  static inline thread_local int depth_ = 0;
};

void RequireAlike(const Tensor& a, const Tensor& b) {
  Require(a.dtype() == b.dtype(), "cannot combine a value of type {} with one of type {}", a.dtype(), b.dtype());
  Require(a.IsSameSize(b), "the shapes {} and {} must be equal", a.shape(), b.shape());
}

void Combine(Tensor& to, const Tensor& from, bool subtract, ThreadPool& pool) {
  RequireAlike(to, from);
  if (to.dtype() == DT_HALF || to.dtype() == DT_BFLOAT16) {
    Tensor wide = CastTo(to, DT_FLOAT);
    Combine(wide, CastTo(from, DT_FLOAT), subtract, pool);
    CastElements(wide, to);
    return;
  }
  Dispatch(kNumberTypes, to.dtype(), [&]<class T>() {
    pool.For(to.NumElements(), 1, [&](int64_t begin, int64_t end) {
      T* sum = to.base<T>();
      const T* term = from.base<T>();
      if (subtract) {
        ForLanes<T>(begin, end, [=](int64_t i) { sum[i] -= term[i]; });
      } else {
        ForLanes<T>(begin, end, [=](int64_t i) { sum[i] += term[i]; });
      }
    });
  });
}

}  // namespace

void AddInto(Tensor& to, const Tensor& from, ThreadPool& pool) { Combine(to, from, false, pool); }

void SubtractFrom(Tensor& to, const Tensor& from, ThreadPool& pool) { Combine(to, from, true, pool); }

Tensor SumOfValues(const Tensor& a, const Tensor& b) {
  RequireAlike(a, b);
  Tensor sum = DeepCopy(a);
  if (a.dtype() != DT_VARIANT) {
    AddInto(sum, b, ThreadPool::Serial());
    return sum;
  }
  const Nesting nesting;
  const Variant* term = b.base<Variant>();
  for (Variant& variant : sum.values<Variant>()) {
    const auto& other = (term++)->value;
    if (other != nullptr) variant.value = variant.value != nullptr ? variant.value->Add(*other) : other;
  }
  return sum;
}

Tensor ZerosLikeValue(const Tensor& tensor) {
  if (tensor.dtype() != DT_VARIANT) return Zeros(tensor.dtype(), tensor.shape());
  const Nesting nesting;
  Tensor zeros = DeepCopy(tensor);
  for (Variant& variant : zeros.values<Variant>()) {
    if (variant.value != nullptr) variant.value = variant.value->ZerosLike();
  }
  return zeros;
}

}  // namespace runnel
