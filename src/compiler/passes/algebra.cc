// Replaces single ops by cheaper or more usual ones.

#include <algorithm>
#include <cmath>

#include "compiler/pass.h"

namespace runnel::ir {
namespace {

constexpr int64_t kMostZeros = 1 << 16;

bool AllAre(const Value* value, int64_t number) {
  const std::optional<Dims> ints = ConstantInts(value);
  return ints && std::ranges::all_of(*ints, [&](int64_t element) { return element == number; });
}

class Algebra {
 public:
  explicit Algebra(Rewriter& rewriter) : rewriter_(rewriter) {}

  void Simplify(Op* op) {
    if (op->is("Assert") && op->inputs[0]->shape.rank() == 0 && KnownTruth(op->inputs[0]) == true)
      return rewriter_.program().Erase(op);
    // An op whose rule has failed has no shape, and must fail in its turn.
    if (!op->is_pure() || op->inputs.empty() || op->outputs.empty() || op->output()->shape.unknown_rank()) return;
    if (op->is("MatMul") || op->is("BatchMatMulV2")) return AbsorbTransposes(op);
    if (op->type().starts_with("FusedBatchNorm") || op->is("BatchNormWithGlobalNormalization"))
      return ExpandBatchNorm(op);
    if (op->outputs.size() != 1) return;
    if (Value* same = EqualOperand(*op); same != nullptr && !AliasesVariable(same)) return rewriter_.Forward(op, same);
    if (OnlyReshapes(*op)) return BecomeReshape(op);
    if (op->is("Transpose")) return JoinTransposes(op);
    // Recurrent layers run their cell once more only to learn the shape of its output.
    if (const int64_t count = op->output()->shape.num_elements();
        op->is("ZerosLike") && op->output()->type == DT_FLOAT && count >= 0 && count <= kMostZeros) {
      return rewriter_.Forward(op, rewriter_.Constant(Zeros(DT_FLOAT, TensorShape::From(op->output()->shape))));
    }
    if (op->is("Pow") && UniformFloat(op->inputs[1]) == 2.0F && LeavesShape(op->inputs[1], op->inputs[0]))
      rewriter_.Replace(op, "Square", {op->inputs[0]}, op->attrs);
  }

 private:
  // Whether broadcasting `operand` against `x` gives the shape of `x`.
  static bool LeavesShape(const Value* operand, const Value* x) {
    if (!operand->shape.IsFullyDefined() || operand->shape.rank() > x->shape.rank()) return false;
    for (int axis = -operand->shape.rank(); axis < 0; ++axis) {
      if (operand->shape[axis] != 1 && operand->shape[axis] != x->shape[axis]) return false;
    }
    return true;
  }

  // The input that the result always equals, or null.
  static Value* EqualOperand(const Op& op) {
    Value* first = op.inputs[0];
    const bool commutes = op.is("Mul") || op.is("AddV2") || op.is("Add");
    if (commutes || op.is("Sub") || op.is("RealDiv")) {
      // Adding a positive zero changes a negative one, whose sign a division or an angle would show.
      const float neutral = op.is("Mul") || op.is("RealDiv") ? 1.0F : op.is("Sub") ? 0.0F : -0.0F;
      const auto is_neutral = [&](const Value* operand) {
        const std::optional<float> number = UniformFloat(operand);
        return number == neutral && std::signbit(*number) == std::signbit(neutral);
      };
      Value* second = op.inputs[1];
      if (LeavesShape(second, first) && is_neutral(second)) return first;
      return commutes && LeavesShape(first, second) && is_neutral(first) ? second : nullptr;
    }
    if (op.is("SelectV2") || op.is("Select")) {
      if (!first->is_constant() || first->constant->NumElements() == 0 || !op.output()->shape.IsFullyDefined())
        return nullptr;
      const Span<const bool> truths = first->constant->values<bool>();
      Value* chosen = op.inputs[truths[0] ? 1 : 2];
      const bool settled = op.inputs[1]->shape.IsFullyDefined() && op.inputs[2]->shape.IsFullyDefined();
      return settled && std::ranges::count(truths, truths[0]) == std::ssize(truths) &&
                     chosen->shape == op.output()->shape
                 ? chosen
                 : nullptr;
    }
    const bool same = (op.is("Cast") && first->type == op.output()->type) || (op.is("AddN") && op.inputs.size() == 1) ||
                      (op.is("Pad") && first->shape.rank() >= 0 && AllAre(op.inputs[1], 0)) ||
                      (op.is("Tile") && first->shape.rank() >= 0 && AllAre(op.inputs[1], 1));
    return same ? first : nullptr;
  }

  static bool OnlyReshapes(const Op& op) {
    const Value& x = *op.inputs[0];
    if (x.shape.num_elements() <= 0 || x.shape.num_elements() != op.output()->shape.num_elements() ||
        x.type != op.output()->type || !HasConstantParameters(op))
      return false;
    if (op.has(kView)) return true;
    if (AliasesVariable(&x)) return false;
    if (op.is("Transpose")) {
      Dims moved;
      for (const int64_t axis : IntsOf(*op.inputs[1]->constant)) {
        if (x.shape[axis] != 1) moved.push_back(NormalizeAxis(axis, x.shape.rank()));
      }
      return std::ranges::is_sorted(moved);
    }
    if (op.is("StridedSlice")) return AllAre(op.inputs[3], 1);
    return op.is("Slice") || op.is("Pack") || op.is("Unpack") || op.is("BroadcastTo") || op.is("Sum") ||
           op.is("Mean") || op.is("Max") || (op.is("ConcatV2") && op.inputs.size() == 2);
  }

  void BecomeReshape(Op* op) {
    Value* root = op->inputs[0];
    const Op* inner = root->producer;
    if (inner != nullptr && inner->has(kView) && inner->inputs[0]->shape.IsFullyDefined() &&
        HasConstantParameters(*inner))
      root = inner->inputs[0];
    if (root->shape == op->output()->shape) return rewriter_.Forward(op, root);
    if (root != op->inputs[0] || !op->has(kView))
      rewriter_.Replace(op, "Reshape", {root, rewriter_.Sizes(op->output()->shape)}, {{"T", root->type}});
  }

  void JoinTransposes(Op* op) {
    const Op* inner = op->inputs[0]->made_by("Transpose");
    const std::optional<Dims> second = PermutationOf(op);
    const std::optional<Dims> first = inner != nullptr ? PermutationOf(inner) : std::nullopt;
    if (!second) return;
    Value* x = first ? inner->inputs[0] : op->inputs[0];
    Dims both = *second;
    for (int64_t& axis : both) axis = first ? (*first)[axis] : axis;
    if (AliasesVariable(x)) return;
    if (std::ranges::is_sorted(both)) return rewriter_.Forward(op, x);
    if (first) rewriter_.Replace(op, "Transpose", {x, rewriter_.Ints(both)}, {{"T", x->type}});
  }

  void AbsorbTransposes(Op* op) {
    for (int i = 0; i < 2 && op->output()->type == DT_FLOAT; ++i) {
      const Op* transpose = op->inputs[i]->made_by("Transpose");
      std::optional<Dims> order = transpose != nullptr ? PermutationOf(transpose) : std::nullopt;
      if (!order || order->size() < 2 || AliasesVariable(transpose->inputs[0])) continue;
      std::swap((*order)[order->size() - 2], (*order)[order->size() - 1]);
      if (!std::ranges::is_sorted(*order)) continue;
      const char* flag = op->is("MatMul") ? (i == 0 ? "transpose_a" : "transpose_b") : (i == 0 ? "adj_x" : "adj_y");
      op->attrs.Set(flag, !op->attrs.Bool(flag));
      Program::SetInput(op, i, transpose->inputs[0]);
    }
  }

  // With known statistics it is (x - mean) * scale + offset, which other passes know what to do with.
  void ExpandBatchNorm(Op* op) {
    const bool fused = !op->is("BatchNormWithGlobalNormalization");
    const auto is_used = [](const Value* output) { return !output->uses.empty(); };
    Value* x = op->inputs[0];
    if (op->type().find("Grad") != std::string_view::npos || x->type != DT_FLOAT || x->shape.rank() < 4 ||
        !HasConstantParameters(*op) || op->attrs.BoolOr("is_training", false) ||
        std::any_of(op->outputs.begin() + 1, op->outputs.end(), is_used)) {
      return;
    }
    const bool channels_first = op->attrs.StringOr("data_format", "NHWC")[1] == 'C';
    const int64_t channels = x->shape[channels_first ? 1 : -1];
    if (std::any_of(op->inputs.begin() + 1, op->inputs.end(),
                    [&](const Value* v) { return v->shape != Shape({channels}); }))
      return;

    const auto add = [&](std::string_view type, Span<Value* const> inputs) {
      return rewriter_.Add(op, type, inputs, {{"T", DT_FLOAT}});
    };
    Value* epsilon = rewriter_.Constant(Tensor(op->attrs.Float(fused ? "epsilon" : "variance_epsilon")));
    Value* scale = add("Rsqrt", {add("AddV2", {op->inputs[fused ? 4 : 2], epsilon})});
    if (op->attrs.BoolOr("scale_after_normalization", true)) scale = add("Mul", {scale, op->inputs[fused ? 1 : 4]});
    Dims column(channels_first ? x->shape.rank() - 1 : 1, 1);
    column[0] = channels;
    const auto apply = [&](std::string_view type, Value* y, Value* operand) {
      return add(type, {y, rewriter_.Reshaped(op, operand, Shape(column))});
    };
    Value* scaled = apply("Mul", apply("Sub", x, op->inputs[fused ? 3 : 1]), scale);
    rewriter_.Forward(op, apply("AddV2", scaled, op->inputs[fused ? 2 : 3]));
  }

  Rewriter& rewriter_;
};

void Run(Rewriter& rewriter) {
  Algebra algebra(rewriter);
  for (Op* op : rewriter.program().Ops()) {
    if (op->region != nullptr) algebra.Simplify(op);
  }
}

// First and last of its stage, since the others leave reshapes and transposes behind.
const Pass kFirst("algebra", Stage::kSimplify, Run);
const Pass kLast("tidy_up", Stage::kSimplify, Run);

}  // namespace
}  // namespace runnel::ir
