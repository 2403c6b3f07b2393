#pragma once

// The ops that the fusion and loop passes make. They have no signature and no gradient.
//
// _Elementwise and _Attention are made for fixed shapes. They read each operand through a View, and carry the
// Opaque attributes "views" (one for each of their first inputs) and "plan".

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/attrs.h"
#include "ops/kernel_context.h"
#include "simd/elementwise.h"

namespace runnel {

inline constexpr std::string_view kElementwise = "_Elementwise";
inline constexpr std::string_view kAttention = "_Attention";
// (x, scale, offset), with the attributes "centered", "divides" and "epsilon": simd::Normalize over rows as long as
// `scale`.
inline constexpr std::string_view kRowNorm = "_RowNorm";
// (x, index) -> x[index], for an int32 scalar that must be in range.
inline constexpr std::string_view kItem = "_Item";

inline constexpr std::string_view kViewsAttr = "views";
inline constexpr std::string_view kPlanAttr = "plan";

template <class T>
Attr OpaqueAttr(T value) {
  return Attr::Opaque(std::move(value));
}

// Where the elements of an operand lie in a dense tensor. Strides count elements, and are never negative.
struct View {
  Dims sizes;
  Dims strides;
  int64_t offset = 0;
  // If set, the view is of the _Item of the tensor that this input selects.
  int index_input = -1;
};

template <class Plan>
Attrs FusedAttrs(Plan plan, std::vector<View> views) {
  return {{std::string(kPlanAttr), OpaqueAttr(std::move(plan))},
          {std::string(kViewsAttr), OpaqueAttr(std::move(views))}};
}

// Fails with INTERNAL unless each view stays inside its input.
void CheckViews(const KernelContext& k, const std::vector<View>& views);
// The first element of the view of input i.
const void* ViewData(const KernelContext& k, int i, const View& view);

// Steps that each apply one vector loop. Operands are numbered: first the views, then the results of the steps.
struct ElementwisePlan {
  static constexpr int kMaxSteps = 64;
  static constexpr int kMaxViews = 48;
  struct Step {
    simd::Unary unary = simd::Unary::kNone;
    simd::Binary binary = simd::Binary::kNone;
    int a = 0;
    int b = 0;  // The same as `a` for a unary step.
  };

  TensorShape shape;  // Of every view and output.
  std::vector<Step> steps;
  // The operand that each output is. In _Elementwise the first is the last step, so it may overwrite an input.
  std::vector<int> outputs;
};

// after(softmax(before(queries keys))) values, for each index of the batch axes. The views are queries [batch..., T,
// D], keys [batch..., D, S], values [batch..., S, E], and then the operands of the steps, [batch..., T, S], whose last
// stride is 0 or 1.
struct AttentionPlan {
  // scores = unary(scores), or binary(scores, the operand at `view`). With neither, the operand is a mask of bools, and
  // the scores are replaced by `fill` where it differs from `keep`.
  struct Step {
    simd::Unary unary = simd::Unary::kNone;
    simd::Binary binary = simd::Binary::kNone;
    int view = 0;
    bool keep = true;
    float fill = 0;

    bool selects() const { return unary == simd::Unary::kNone && binary == simd::Binary::kNone; }
  };

  std::vector<Step> before;
  std::vector<Step> after;
  TensorShape shape;
  Dims strides;  // Of [batch..., T, E] in the output. The last is 1.
};

}  // namespace runnel
