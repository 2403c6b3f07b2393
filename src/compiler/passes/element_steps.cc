#include "compiler/passes/element_steps.h"

#include "compiler/passes/views.h"
#include "ops/math/elementwise.h"

namespace runnel::ir {
namespace {

using simd::Binary;
using simd::Unary;

bool IsSelect(const Op& op) {
  return op.is("SelectV2") ||
         (op.is("Select") && (op.inputs[0]->shape.rank() == 0 || op.inputs[0]->shape == op.output()->shape));
}

bool IsSmallPower(const Op& op) {
  return op.is("Pow") && op.inputs[0]->shape == op.output()->shape &&
         (UniformFloat(op.inputs[1]) == 2.0F || UniformFloat(op.inputs[1]) == 3.0F);
}

}  // namespace

bool HasElementSteps(const Op& op) {
  if (!op.is_pure() || op.outputs.size() != 1 || !IsFixedFloats(op.output())) return false;
  const bool selects = IsSelect(op);
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (AliasesVariable(op.inputs[i])) return false;
    if (selects && i == 0 ? !op.inputs[0]->shape.IsFullyDefined() : !IsFixedFloats(op.inputs[i])) return false;
  }
  const VectorFunction function = VectorFunctionOf(op);
  return function.unary != Unary::kNone || function.binary != Binary::kNone || IsAddition(&op) || selects ||
         op.is("LeakyRelu") || op.is("ClipByValue") || IsSmallPower(op) ||
         (op.is("AddN") && op.inputs.size() > 1 && op.inputs.size() <= kMostStepsOfAnOp);
}

int StepWriter::Write(const ElementwisePlan::Step& step) {
  steps_.push_back(step);
  return static_cast<int>(steps_.size()) - 1;
}

int StepWriter::Write(const Op& op, Rewriter& rewriter, FunctionRef<int(Value*)> operand_of) {
  std::vector<int> in;
  for (size_t i = 0; i < (op.is("Pow") ? 1 : op.inputs.size()); ++i) in.push_back(operand_of(op.inputs[i]));
  const VectorFunction function = VectorFunctionOf(op);
  if (function.unary != Unary::kNone) return Write({.unary = function.unary, .a = in[0], .b = in[0]});
  if (function.binary != Binary::kNone) return Write(function.binary, in[0], in[1]);
  if (op.is("LeakyRelu"))
    return Write(Binary::kLeakyRelu, in[0], operand_of(rewriter.Constant(Tensor(op.attrs.Float("alpha")))));
  if (op.is("ClipByValue")) return Write(Binary::kMaximum, Write(Binary::kMinimum, in[0], in[2]), in[1]);
  if (op.is("Pow")) {
    const int square = Write(Binary::kMul, in[0], in[0]);
    return UniformFloat(op.inputs[1]) == 2.0F ? square : Write(Binary::kMul, square, in[0]);
  }
  if (IsSelect(op)) {
    const int kept = Write(Binary::kKeepIf, in[1], in[0]);
    return Write(Binary::kBitOr, kept, Write(Binary::kDropIf, in[2], in[0]));
  }
  const int sum = Write(Binary::kAdd, in[0], in[1]);
  return in.size() == 2 ? sum : Write(Binary::kAdd, sum, in[2]);
}

ElementwisePlan StepWriter::Finish(const TensorShape& shape, const std::vector<int>& outputs) const {
  const auto number = [&](int operand) { return IsView(operand) ? ~operand : operand + views_; };
  ElementwisePlan plan{shape};
  for (const ElementwisePlan::Step& step : steps_)
    plan.steps.push_back({step.unary, step.binary, number(step.a), number(step.b)});
  for (const int output : outputs) plan.outputs.push_back(number(output));
  return plan;
}

Value* AsFloats(Rewriter& rewriter, Op* at, Value* value) {
  if (value->type == DT_FLOAT) return value;
  return rewriter.AddOp(at, "Cast", {value}, {{"SrcT", value->type}, {"DstT", DT_FLOAT}}, {DT_FLOAT})->output();
}

}  // namespace runnel::ir
