// Finds a product, cheap steps such as scaling and masking, a softmax, and a second product, and makes them _Attention.

#include <algorithm>

#include "compiler/pass.h"

#include "compiler/passes/views.h"
#include "ops/contraction/einsum_equation.h"
#include "ops/math/elementwise.h"

namespace runnel::ir {
namespace {

using simd::Binary;

// A product over one axis, as the strides with which it reads its two inputs.
struct Contraction {
  std::array<Dims, 2> strides;  // For each axis of the output; 0 where an input lacks it.
  int64_t depth = 1;
  std::array<int64_t, 2> depth_strides = {};
};

std::optional<EinsumEquation> EquationOf(const Op& op) {
  if (op.is("Einsum") && op.inputs.size() == 2) return EinsumEquation::Parse(op.attrs.String("equation"), 2);
  if (!op.is("MatMul") && !op.type().starts_with("BatchMatMul")) return std::nullopt;
  const bool turn_a = op.attrs.Bool(op.is("MatMul") ? "transpose_a" : "adj_x");
  const bool turn_b = op.attrs.Bool(op.is("MatMul") ? "transpose_b" : "adj_y");
  return EinsumEquation{{turn_a ? ".ki" : ".ik", turn_b ? ".jk" : ".kj"}, ".ij"};
}

std::optional<Contraction> ContractionOf(const Op* op) {
  if (op == nullptr || op->outputs.size() != 1 || !IsFixedFloats(op->output()) ||
      !std::ranges::all_of(op->inputs, IsSteadyFloats))
    return std::nullopt;
  const std::optional<EinsumEquation> equation = EquationOf(*op);
  if (!equation) return std::nullopt;
  const EinsumLabels labels(*equation, {op->inputs[0]->shape, op->inputs[1]->shape});
  const auto stride = [&](int input, int64_t label) {
    const TensorShape shape = FixedShape(op->inputs[input]);
    int64_t sum = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (labels.inputs[input][axis] == label && shape[axis] > 1) sum += StridesOf(shape)[axis];
    }
    return sum;
  };
  Contraction contraction;
  for (const auto& [label, size] : labels.sizes) {
    const auto uses = std::ranges::count(labels.output, label);
    if (uses > 1 || (uses == 0 && size > 1 && contraction.depth > 1)) return std::nullopt;
    if (uses == 0 && size > 1) contraction = {.depth = size, .depth_strides = {stride(0, label), stride(1, label)}};
  }
  for (const int input : {0, 1}) {
    for (const int64_t label : labels.output) contraction.strides[input].push_back(stride(input, label));
  }
  return contraction;
}

// `view` with its last two axes replaced.
View WithMatrix(View view, int64_t rows, int64_t row_stride, int64_t columns, int64_t column_stride) {
  const size_t last = view.sizes.size() - 1;
  view.sizes[last - 1] = rows;
  view.sizes[last] = columns;
  view.strides[last - 1] = row_stride;
  view.strides[last] = column_stride;
  return view;
}

// The strides of a transposed tensor's axes, given those of the original's.
Dims Permuted(const Dims& strides, const Dims& order) {
  Dims result;
  for (const int64_t axis : order) result.push_back(strides[axis]);
  return result;
}

// The same matrices under the batch axes of `like`, which hold as many.
std::optional<View> Rebatched(const View& view, const TensorShape& like) {
  const size_t axes = view.sizes.size() - 2;
  const TensorShape batch = like.Sub(0, -2);
  std::optional<View> result = Compose(
      {batch.dim_sizes(), StridesOf(batch)},
      {Dims(Span<const int64_t>(view.sizes.data(), axes)), Dims(Span<const int64_t>(view.strides.data(), axes))});
  for (size_t axis = axes; result && axis < view.sizes.size(); ++axis) {
    result->sizes.push_back(view.sizes[axis]);
    result->strides.push_back(view.strides[axis]);
  }
  return result;
}

class Match {
 public:
  Match(Rewriter& rewriter, Op* softmax)
      : rewriter_(rewriter), softmax_(softmax), scores_(FixedShape(softmax->output())), parts_{softmax} {}

  void Fuse() {
    if (!FindScores(softmax_->inputs[0], kMostSteps) || !FindResult()) return;
    for (const Op* op : before_) AddStep(*op, plan_.before);
    for (const Op* op : after_) AddStep(*op, plan_.after);
    // Reshapes may have joined the heads with the batch in places.
    views_.push_back(result_);
    const TensorShape finest(std::ranges::max(views_, {}, [](const View& view) { return view.sizes.size(); }).sizes);
    for (View& view : views_) {
      const std::optional<View> rebatched = Rebatched(view, finest);
      if (!rebatched) return;
      view = *rebatched;
    }
    plan_.strides = views_.back().strides;
    views_.pop_back();
    plan_.shape = FixedShape(root_->output());
    rewriter_.Replace(root_, kAttention, inputs_, FusedAttrs(plan_, views_), parts_);
  }

 private:
  static constexpr int kMostSteps = 8;

  bool HoldsScores(const Value* value) const {
    const Shape& shape = value->shape;
    return shape.num_elements() == scores_.num_elements() && shape.rank() >= 2 && shape.Sub(-2) == scores_.Sub(-2);
  }

  // Whether `op` can be a step in which the scores are this input.
  bool IsStep(const Op& op, int input) const {
    if (op.outputs.size() != 1 || !HoldsScores(op.output()) || !HoldsScores(op.inputs[input]) ||
        !std::ranges::all_of(op.inputs,
                             [](const Value* v) { return v->shape.IsFullyDefined() && !AliasesVariable(v); })) {
      return false;
    }
    if (op.is("SelectV2")) return input > 0 && UniformFloat(op.inputs[3 - input]).has_value();
    const VectorFunction function = VectorFunctionOf(op);
    const bool commutes = function.binary == Binary::kAdd || function.binary == Binary::kMul;
    return commutes ||
           (input == 0 && (op.has(kView) || function.unary != simd::Unary::kNone || function.binary != Binary::kNone));
  }

  bool FindScores(const Value* value, int steps_left) {
    Op* op = value->producer;
    if (FusableUser(value) == nullptr || !op->is_pure()) return false;
    bool found = SetQueriesAndKeys(op);
    for (int i = 0; !found && steps_left > 0 && i < std::ssize(op->inputs); ++i) {
      found = IsStep(*op, i) && FindScores(op->inputs[i], steps_left - 1);
      if (found) before_.push_back(op);
    }
    if (found) parts_.push_back(op);
    return found;
  }

  // From a product, or a transpose of one.
  bool SetQueriesAndKeys(Op* op) {
    const Dims sizes = op->output()->shape.dim_sizes();
    const std::optional<Dims> order =
        op->is("Transpose") && FusableUser(op->inputs[0]) != nullptr ? PermutationOf(op) : std::nullopt;
    if (order) op = op->inputs[0]->producer;
    std::optional<Contraction> product = ContractionOf(op);
    if (!product) return false;
    for (Dims& strides : product->strides) strides = order ? Permuted(strides, *order) : strides;
    const size_t last = sizes.size() - 1;
    const int keys = product->strides[1][last] != 0 ? 1 : 0;
    const Dims& q = product->strides[1 - keys];
    const Dims& k = product->strides[keys];
    if (q[last] != 0 || k[last - 1] != 0) return false;
    if (order) parts_.push_back(op);
    inputs_ = {op->inputs[1 - keys], op->inputs[keys]};
    views_ = {WithMatrix({sizes, q}, scores_[-2], q[last - 1], product->depth, product->depth_strides[1 - keys]),
              WithMatrix({sizes, k}, product->depth, product->depth_strides[keys], scores_[-1], k[last])};
    return true;
  }

  bool FindResult() {
    const Value* weights = softmax_->output();
    for (root_ = FusableUser(weights); root_ != nullptr && IsStep(*root_, weights->uses[0].input);
         root_ = FusableUser(weights)) {
      after_.push_back(root_);
      parts_.push_back(root_);
      weights = root_->output();
    }
    std::optional<Contraction> product = ContractionOf(root_);
    if (!product) return false;
    const int own = weights->uses[0].input;
    if (product->depth != scores_[-1] || product->depth_strides[own] != 1) return false;
    inputs_.push_back(root_->inputs[1 - own]);

    // A transpose of the result is absorbed if the kernel can then still write whole rows.
    Op* user = FusableUser(root_->output());
    if (const std::optional<Dims> order =
            user != nullptr && user->is("Transpose") ? PermutationOf(user) : std::nullopt) {
      Contraction turned = *product;
      for (Dims& strides : turned.strides) strides = Permuted(strides, *order);
      if (SetValues(turned, own, FixedShape(weights), FixedShape(user->output()))) {
        parts_.push_back(std::exchange(root_, user));
        return true;
      }
    }
    return SetValues(*product, own, FixedShape(weights), FixedShape(root_->output()));
  }

  // Each axis of the result is an axis of the weights, which are input `own`, or the one that only the values have.
  bool SetValues(const Contraction& product, int own, const TensorShape& weights, const TensorShape& result) {
    const Dims dense = StridesOf(weights);
    const size_t last = dense.size() - 1;
    result_ = {weights.dim_sizes(), Dims(dense.size())};
    Dims strides(dense.size());
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (result[axis] == 1) continue;
      size_t match = 0;
      while (match < last && (weights.dim_sizes()[match] == 1 || dense[match] != product.strides[own][axis])) ++match;
      if (result_.strides[match] != 0) return false;
      result_.sizes[match] = result[axis];
      result_.strides[match] = StridesOf(result)[axis];
      strides[match] = product.strides[1 - own][axis];
    }
    if (strides[last - 1] != 0 || result_.strides[last] != 1) return false;
    views_.push_back(WithMatrix({result_.sizes, strides}, weights[-1], product.depth_strides[1 - own],
                                result_.sizes[last], strides[last]));
    return true;
  }

  void AddStep(const Op& op, std::vector<AttentionPlan::Step>& steps) {
    const auto add = [&](Binary function, Value* operand) {
      steps.push_back({.binary = function, .view = static_cast<int>(views_.size())});
      inputs_.push_back(operand);
      views_.push_back(BroadcastView(FixedShape(operand), FixedShape(op.output())));
    };
    const auto is_scores = [&](const Value* value) { return std::ranges::count(parts_, value->producer) > 0; };
    const VectorFunction function = VectorFunctionOf(op);
    if (op.is("SelectV2")) {
      add(Binary::kNone, op.inputs[0]);
      steps.back().keep = is_scores(op.inputs[1]);
      steps.back().fill = *UniformFloat(op.inputs[steps.back().keep ? 2 : 1]);
    } else if (function.binary != Binary::kNone) {
      add(function.binary, op.inputs[is_scores(op.inputs[0]) ? 1 : 0]);
    } else if (function.unary != simd::Unary::kNone) {
      steps.push_back({.unary = function.unary});
    }
  }

  Rewriter& rewriter_;
  Op* softmax_;
  TensorShape scores_;
  std::vector<Op*> parts_;
  std::vector<const Op*> before_;
  std::vector<const Op*> after_;
  Op* root_ = nullptr;
  std::vector<Value*> inputs_;
  std::vector<View> views_;
  View result_;
  AttentionPlan plan_;
};

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region == nullptr || !op->is("Softmax") || !IsFixedFloats(op->output()) || op->output()->shape.rank() < 2)
      continue;
    Match(rewriter, op).Fuse();
  }
}

const Pass kPass("fuse_attention", Stage::kPatterns, Run);

}  // namespace
}  // namespace runnel::ir
