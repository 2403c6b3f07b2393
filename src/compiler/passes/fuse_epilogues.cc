// Folds the scales, biases, residuals and activation that follow a convolution or a matrix product into it.
//
// Each op stays a step of its own, in the graph's order. (x W - c) * s is not x (W s) - c s when x W is near c, and a
// sum that starts from its bias can lose a small one.

#include <algorithm>
#include <cmath>

#include "compiler/pass.h"
#include "compiler/passes/activations.h"
#include "ops/contraction/fused.h"

namespace runnel::ir {
namespace {

using Residual = FusedEpilogue::Residual;
using simd::Activation;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Empty for an op that has no fused form.
std::string_view FusedTypeOf(const Op& op) {
  if (!op.is_pure() || op.outputs.size() != 1 || op.output()->type != DT_FLOAT || op.output()->shape.rank() < 2)
    return {};
  if (op.is("MatMul")) return kFusedMatMul;
  if (op.attrs.StringOr("data_format", "") != "NHWC") return {};
  if (op.is("Conv2D")) return kFusedConv2D;
  if (op.is("DepthwiseConv2dNative")) return kFusedDepthwiseConv2D;
  return op.is("Conv2DBackpropInput") ? kFusedConv2DBackpropInput : std::string_view();
}

// The bounds of an op that only clamps `x`.
std::optional<std::pair<float, float>> BoundsOf(const Op& op, const Value* x) {
  const auto bound = [&](const Value* value) {
    const std::optional<float> number =
        value->shape.num_elements() == 1 && value->shape.rank() <= x->shape.rank() ? UniformFloat(value) : std::nullopt;
    return number.value_or(NAN);
  };
  std::pair<float, float> bounds(NAN, NAN);
  if (op.is("Relu") || op.is("Relu6")) bounds = {0, op.is("Relu") ? kInfinity : 6};
  if (op.is("Maximum")) bounds = {bound(OtherInput(&op, x)), kInfinity};
  if (op.is("Minimum")) bounds = {-kInfinity, bound(OtherInput(&op, x))};
  if (op.is("ClipByValue")) bounds = {bound(op.inputs[1]), bound(op.inputs[2])};
  return bounds.first <= bounds.second ? std::optional(bounds) : std::nullopt;
}

class Fusion {
 public:
  Fusion(Rewriter& rewriter, Op* contraction)
      : rewriter_(rewriter),
        contraction_(contraction),
        channels_(contraction->output()->shape[-1]),
        value_(contraction->output()),
        ops_{contraction} {}

  void Run(std::string_view fused_type) {
    size_t useful = 1;
    for (;;) {
      Op* user = FusableUser(value_);
      if (user != nullptr && !CanMoveTo(*user)) break;
      if (user != nullptr && IsStaticView(*user)) {
        Take(user);
      } else if (TakeSpelledActivation() || (user != nullptr && Absorb(user))) {
        useful = ops_.size();
      } else {
        break;
      }
    }
    ops_.resize(useful);
    if (useful > 1 || fused_type != kFusedMatMul) Build(fused_type);
  }

 private:
  // The fused op stands where the last of its parts stood.
  bool CanMoveTo(const Op& place) const {
    return std::ranges::all_of(ops_, [&](const Op* op) { return CanWaitFor(*op, place); });
  }

  bool IsStaticView(const Op& op) const {
    return op.has(kView) && op.inputs[0] == value_ && value_->shape.IsFullyDefined() &&
           op.output()->shape.IsFullyDefined() && HasConstantParameters(op);
  }

  void Take(Op* op) {
    ops_.push_back(op);
    value_ = op->output();
  }

  bool Absorb(Op* op) {
    const bool absorbed = op->outputs.size() == 1 && op->output()->shape == value_->shape &&
                          (AbsorbAffine(*op) || AbsorbResidual(*op) || AbsorbClamp(*op) || AbsorbActivation(*op));
    if (absorbed) Take(op);
    return absorbed;
  }

  Value* Fold(std::string_view op, Span<Value* const> inputs) { return rewriter_.Add(contraction_, op, inputs); }

  // A constant operand as one number or one for each channel, or null if it varies along another axis.
  Value* PerChannel(Value* operand) {
    if (!operand->is_constant()) return nullptr;
    if (operand->shape.num_elements() == 1) return rewriter_.Reshaped(contraction_, operand, Shape({1}));
    // A reshape may have split the channels over several axes.
    const Shape& shape = value_->shape;
    int axes = 1;
    while (axes < shape.rank() && shape.Sub(-axes).num_elements() != channels_) ++axes;
    const Shape tail = operand->shape.Sub(std::max(0, operand->shape.rank() - axes));
    if (channels_ <= 0 || shape.Sub(-axes).num_elements() != channels_ ||
        tail.num_elements() != operand->shape.num_elements())
      return nullptr;
    if (tail.num_elements() != channels_)
      operand =
          Fold("BroadcastTo", {rewriter_.Reshaped(contraction_, operand, tail), rewriter_.Sizes(shape.Sub(-axes))});
    return operand->is_constant() ? rewriter_.Reshaped(contraction_, operand, Shape({channels_})) : nullptr;
  }

  bool AbsorbAffine(const Op& op) {
    using Kind = simd::ColumnStep::Kind;
    // A bias, a batch norm and a scale with its shift. More are rare, and each would hold up the tiles.
    constexpr size_t kMostSteps = 6;
    const bool first = op.inputs[0] == value_;
    const bool shifts = IsAddition(&op) || (op.is("Sub") && first);
    const bool scales = op.is("Mul") || (op.is("RealDiv") && first);
    if (!(shifts || scales) || residual_ != nullptr || epilogue_.activation != Activation::kNone ||
        epilogue_.steps.size() == kMostSteps)
      return false;
    Value* operand = PerChannel(OtherInput(&op, value_));
    if (operand != nullptr && op.is("Sub")) operand = Fold("Neg", {operand});
    if (operand == nullptr || !operand->is_constant()) return false;
    epilogue_.steps.push_back({shifts         ? Kind::kAdd
                               : op.is("Mul") ? Kind::kMultiply
                                              : Kind::kDivide,
                               *operand->constant});
    return true;
  }

  bool AbsorbResidual(const Op& op) {
    if (residual_ != nullptr || clamped_ ||
        !(op.is("AddV2") || op.is("Add") || (op.is("AddN") && op.inputs.size() == 2)))
      return false;
    Value* other = OtherInput(&op, value_);
    if (!value_->shape.IsFullyDefined() || other->shape.num_elements() != value_->shape.num_elements()) return false;
    residual_ = other;
    epilogue_.residual =
        epilogue_.activation == Activation::kNone ? Residual::kBeforeActivation : Residual::kAfterActivation;
    return true;
  }

  bool AbsorbClamp(const Op& op) {
    const auto bounds = BoundsOf(op, value_);
    if (!bounds) return false;
    if (epilogue_.activation == Activation::kNone) SetActivation(Activation::kClamp, -kInfinity, kInfinity);
    const bool inner = epilogue_.activation == Activation::kClamp && epilogue_.residual != Residual::kAfterActivation;
    for (float* bound : {inner ? &epilogue_.alpha : &epilogue_.min, inner ? &epilogue_.beta : &epilogue_.max})
      *bound = std::clamp(*bound, bounds->first, bounds->second);
    clamped_ = !inner;
    return true;
  }

  bool AbsorbActivation(const Op& op) {
    if (epilogue_.activation != Activation::kNone) return false;
    if (op.is("LeakyRelu")) SetActivation(Activation::kLeakyRelu, op.attrs.Float("alpha"));
    if (op.is("Sigmoid")) SetActivation(Activation::kSigmoid);
    if (op.is("Tanh")) SetActivation(Activation::kTanh);
    if (op.is("Elu")) SetActivation(Activation::kElu);
    return epilogue_.activation != Activation::kNone;
  }

  bool TakeSpelledActivation() {
    if (epilogue_.activation != Activation::kNone || value_->uses.size() < 2) return false;
    const std::optional<SpelledActivation> found = FindSpelledActivation(value_, rewriter_.environment());
    if (!found || !CanMoveTo(*found->ops.back()) ||
        (found->slopes.size() > 1 && std::ssize(found->slopes) != channels_))
      return false;
    SetActivation(found->kind);
    if (found->slopes.size() == 1) SetActivation(Activation::kLeakyRelu, found->slopes[0]);
    if (found->slopes.size() > 1) {
      epilogue_.slopes = Tensor(DT_FLOAT, {channels_});
      std::ranges::copy(found->slopes, epilogue_.slopes.base<float>());
    }
    for (Op* op : found->ops) Take(op);
    return true;
  }

  void SetActivation(Activation activation, float alpha = 0, float beta = 0) {
    epilogue_.activation = activation;
    epilogue_.alpha = alpha;
    epilogue_.beta = beta;
  }

  void Build(std::string_view fused_type) {
    Op* last = ops_.back();
    const Shape& shape = contraction_->output()->shape;
    Attrs attrs = contraction_->attrs;
    attrs.Set(kEpilogueAttr, EpilogueAttr(epilogue_));
    std::vector<Value*> inputs = contraction_->inputs;
    if (residual_ != nullptr) inputs.push_back(rewriter_.Reshaped(last, residual_, shape));

    Op* fused = rewriter_.AddOp(last, fused_type, inputs, attrs, {DT_FLOAT});
    fused->name = contraction_->name;
    for (const Op* op : ops_) {
      if (op->name != fused->name && (fused->fused_nodes.empty() || fused->fused_nodes.back() != op->name))
        fused->fused_nodes.push_back(op->name);
    }
    rewriter_.Forward(last, rewriter_.Reshaped(last, fused->output(), last->output()->shape));
  }

  Rewriter& rewriter_;
  Op* const contraction_;
  const int64_t channels_;
  Value* value_;  // What the ops so far give.
  std::vector<Op*> ops_;
  FusedEpilogue epilogue_;
  Value* residual_ = nullptr;
  bool clamped_ = false;  // At the very end, so nothing else can follow.
};

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    const std::string_view fused_type = op->region != nullptr ? FusedTypeOf(*op) : std::string_view();
    if (!fused_type.empty()) Fusion(rewriter, op).Run(fused_type);
  }
}

const Pass kPass("fuse_epilogues", Stage::kEpilogues, Run);

}  // namespace
}  // namespace runnel::ir
