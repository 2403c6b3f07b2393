#pragma once

// From elementwise ops to the steps of an ElementwisePlan.

#include <vector>

#include "compiler/rewriter.h"
#include "ops/fused/fused.h"

namespace runnel::ir {

// The most steps that one op takes, and the most operands that it has.
inline constexpr int kMostStepsOfAnOp = 3;

// A pure op that vector loops can do, on floats of fixed shapes that broadcast as usual. A select's condition is bool.
bool HasElementSteps(const Op& op);

class StepWriter {
 public:
  // Returns the next view. Operands are opaque until Finish.
  int NewView() { return ~views_++; }
  int Copy(int operand) { return Write({.unary = simd::Unary::kCopy, .a = operand, .b = operand}); }
  int Write(simd::Binary function, int a, int b) { return Write({.binary = function, .a = a, .b = b}); }
  // Returns the op's result. `operand_of` must give a bool value as floats that are 0 or 1.
  int Write(const Op& op, Rewriter& rewriter, FunctionRef<int(Value*)> operand_of);

  static bool IsView(int operand) { return operand < 0; }
  bool fits() const { return views_ <= ElementwisePlan::kMaxViews && steps_.size() <= ElementwisePlan::kMaxSteps; }
  // The outputs must be distinct steps.
  ElementwisePlan Finish(const TensorShape& shape, const std::vector<int>& outputs) const;

 private:
  int Write(const ElementwisePlan::Step& step);

  int views_ = 0;
  std::vector<ElementwisePlan::Step> steps_;
};

// `value` itself, or a Cast of it that is added before `at`.
Value* AsFloats(Rewriter& rewriter, Op* at, Value* value);

}  // namespace runnel::ir
