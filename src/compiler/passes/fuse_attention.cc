// Finds a product, cheap steps such as scaling and masking, a softmax, and a second product, and makes them _Attention.
//
//   Transpose(Softmax(Transpose(q) Transpose(k) / 8 + mask) Transpose(v)) -> _Attention(q, k, v, mask)
//
// The kernel wants each operand as matrices under common batch axes. So the pass works out which axes of an operand
// each of those runs along, and only then where the operand can be read, which gives the strides.

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "compiler/passes/linear_program.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/views.h"

namespace runnel::ir {
namespace {

// Some axes of a tensor, a bit for each, without those of size 1. There are several along a diagonal.
using Axes = uint32_t;
constexpr int kMostAxes = 32;

// A value as the kernel sees it: for each axis of that, the size and the value's own axes.
struct Operand {
  // With the last two replaced.
  Operand WithMatrix(const Size& rows, Axes row_axes, const Size& columns, Axes column_axes) const {
    Operand result = *this;
    const size_t last = sizes.size() - 1;
    std::tie(result.sizes[last - 1], result.axes[last - 1]) = std::pair(rows, row_axes);
    std::tie(result.sizes[last], result.axes[last]) = std::pair(columns, column_axes);
    return result;
  }

  Value* value = nullptr;
  Extents sizes;
  std::vector<Axes> axes;
};

// A product over one axis.
struct Contraction {
  void Transpose(const Dims& order) {
    for (std::vector<Axes>& own : axes) {
      const std::vector<Axes> before = own;
      for (size_t axis = 0; axis < order.size(); ++axis) own[axis] = before[order[axis]];
    }
  }

  std::array<std::vector<Axes>, 2> axes;  // Of each input, for each axis of the output.
  Size depth = 1;
  std::array<Axes, 2> depth_axes = {};
};

std::optional<Contraction> ContractionOf(const Op* op) {
  const auto suits = [](const Value* input) { return IsSteadyFloats(input) && input->rank() <= kMostAxes; };
  const Contract* contract = op != nullptr ? op->as<Contract>() : nullptr;
  if (contract == nullptr || !std::ranges::all_of(op->inputs, suits)) return std::nullopt;
  const EinsumLabels labels(contract->equation, {op->inputs[0]->shape, op->inputs[1]->shape});
  const auto axes_of = [&](int input, int64_t label) {
    Axes axes = 0;
    for (int axis = 0; axis < op->inputs[input]->rank(); ++axis) {
      if (labels.inputs[input][axis] == label && op->inputs[input]->dim(axis) != 1) axes |= Axes{1} << axis;
    }
    return axes;
  };
  Contraction contraction;
  for (const auto& [label, size] : labels.sizes) {
    const auto uses = std::ranges::count(labels.output, label);
    const std::array<Axes, 2> axes = {axes_of(0, label), axes_of(1, label)};
    const bool is_summed = uses == 0 && (axes[0] | axes[1]) != 0;
    if (uses > 1 || (is_summed && contraction.depth != 1)) return std::nullopt;
    const int having = axes[0] != 0 ? 0 : 1;
    if (is_summed) contraction = {.depth = op->inputs[having]->dim(std::countr_zero(axes[having])), .depth_axes = axes};
  }
  for (const int input : {0, 1}) {
    for (const int64_t label : labels.output) contraction.axes[input].push_back(axes_of(input, label));
  }
  return contraction;
}

// The strides of the same matrices under the axes of `batch`, which hold as many.
std::optional<Extents> StridesUnder(const Extents& batch, const Operand& operand, const Extents& own_strides) {
  Extents strides(operand.axes.size());
  for (size_t i = 0; i < strides.size(); ++i) {
    for (Axes rest = operand.axes[i]; rest != 0; rest &= rest - 1)
      strides[i] = strides[i] + own_strides[std::countr_zero(rest)];
  }
  std::optional<Extents> result =
      ReshapedStrides({operand.sizes.begin(), operand.sizes.end() - 2}, {strides.begin(), strides.end() - 2}, batch);
  if (result) result->insert(result->end(), strides.end() - 2, strides.end());
  return result;
}

Extents SizesUnder(Extents batch, const Operand& operand) {
  batch.insert(batch.end(), operand.sizes.end() - 2, operand.sizes.end());
  return batch;
}

Operand Broadcast(Value* value, const Value* result) {
  Operand operand = {value, result->dims(), std::vector<Axes>(result->rank())};
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (value->dim(axis) != 1) operand.axes[result->rank() - value->rank() + axis] = Axes{1} << axis;
  }
  return operand;
}

// Exporters join the heads with the batch, after which no stride steps through both. If `apart` has the matrices of
// `joined`, which the operand reads in order, under more axes, returns the same operand as that.
std::optional<Operand> Unjoined(const Operand& operand, const Value* joined, Value* apart) {
  const int rank = joined->rank();
  const int more = apart->rank() - rank;
  if (more <= 0 || rank < 2 || apart->rank() > kMostAxes || std::ssize(operand.sizes) != rank ||
      apart->aliases_variable || apart->dim(-1) != joined->dim(-1) || apart->dim(-2) != joined->dim(-2))
    return std::nullopt;
  for (int axis = 0; axis < rank - 2; ++axis) {
    if (operand.sizes[axis] != joined->dim(axis) ||
        operand.axes[axis] != (joined->dim(axis) != 1 ? Axes{1} << axis : 0))
      return std::nullopt;
  }
  return Broadcast(apart, apart)
      .WithMatrix(operand.sizes[rank - 2], operand.axes[rank - 2] << more, operand.sizes[rank - 1],
                  operand.axes[rank - 1] << more);
}

class Match {
 public:
  explicit Match(Op* softmax) : softmax_(softmax), scores_(softmax->output()), parts_{softmax} {}

  void Fuse(Rewriter& rewriter) {
    if (!FindScores(softmax_->inputs[0], kMostSteps) || !FindResult()) return;
    for (const LinearProgram* steps : {&before_, &after_}) {
      for (const auto& [value, user] : steps->operands) operands_.push_back(Broadcast(value, user->output()));
    }
    LengthenRows();
    Match apart = *this;
    apart.UnjoinHeads();
    if (!apart.Build(rewriter)) Build(rewriter);
  }

 private:
  static constexpr int kMostSteps = 12;
  static constexpr size_t kMatrices = 3;

  // JAX's scores are [batch, head, query, group, key], so each matrix would have a row or a few. Where the keys and
  // values are the same along the last batch axis, that axis can be the rows instead.
  void LengthenRows() {
    constexpr int64_t kFewRows = 8;
    if (scores_->rank() < 4) return;
    const Size rows = scores_->dim(-2);
    const Size outer = scores_->dim(-3);
    if (!rows.is_constant() || rows.constant() > kFewRows ||
        (outer.is_constant() && outer.constant() <= rows.constant()))
      return;
    const auto has_outer = [&](const Operand& operand) {
      return operand.sizes.size() >= 3 && *(operand.sizes.end() - 3) == outer;
    };
    const auto is_shared = [&](size_t i) { return i == 1 || i == 2; };
    if (!has_outer(result_) || !std::ranges::all_of(operands_, has_outer) || *(operands_[1].axes.end() - 3) != 0 ||
        *(operands_[2].axes.end() - 3) != 0)
      return;
    const auto exchange = [](Operand& operand) {
      std::iter_swap(operand.sizes.end() - 3, operand.sizes.end() - 2);
      std::iter_swap(operand.axes.end() - 3, operand.axes.end() - 2);
    };
    exchange(result_);
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (is_shared(i)) {
        *(operands_[i].sizes.end() - 3) = rows;
      } else {
        exchange(operands_[i]);
      }
    }
  }

  void UnjoinHeads() {
    for (Operand& operand : operands_) {
      if (operand.value->from<Reshape>() != nullptr)
        operand = Unjoined(operand, operand.value, operand.value->producer->inputs[0]).value_or(operand);
    }
    Op* reshape = FusableUser(root_->output());
    Op* user = reshape != nullptr && reshape->as<Reshape>() != nullptr ? FusableUser(reshape->output()) : nullptr;
    const Transpose* transpose = user != nullptr ? user->as<Transpose>() : nullptr;
    const std::optional<Operand> result =
        transpose != nullptr ? Unjoined(result_, root_->output(), reshape->output()) : std::nullopt;
    if (!result || transpose->order.back() != user->output()->rank() - 1) return;
    result_ = *result;
    for (Axes& axes : result_.axes) {
      if (axes != 0)
        axes = Axes{1} << (std::ranges::find(transpose->order, std::countr_zero(axes)) - transpose->order.begin());
    }
    parts_.insert(parts_.end(), {std::exchange(root_, user), reshape});
  }

  bool Build(Rewriter& rewriter) const {
    const auto rank_of = [](const Operand& operand) { return operand.sizes.size(); };
    Extents batch = std::ranges::max({std::ranges::max(operands_, {}, rank_of), result_}, {}, rank_of).sizes;
    batch.resize(batch.size() - 2);

    const Extents dims = root_->output()->dims();
    const std::optional<Extents> result_strides = StridesUnder(batch, result_, DenseStrides(dims));
    if (!result_strides) return false;
    ViewedInputs viewed;
    viewed.AddResult(dims, DenseStrides(dims));
    viewed.AddResult(SizesUnder(batch, result_), *result_strides);
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (!AddOperand(batch, operands_[i], i < kMatrices, viewed)) return false;
    }
    Builder b(rewriter, root_);
    Op* fused = rewriter.AddFused(root_, kAttentionRecord, viewed.Finish(b),
                                  CoreAttrs(AttentionOp{before_.program, after_.program}), {dims});
    Rewriter::Credit(fused, parts_);
    rewriter.Forward(root_, fused->output());
    return true;
  }

  // Takes the furthest place at which the kernel's loops are about as fast as on a copy.
  static bool AddOperand(const Extents& batch, const Operand& operand, bool is_matrix, ViewedInputs& viewed) {
    for (const Location& location : LocationsOf(operand.value)) {
      const std::optional<Extents> strides = StridesUnder(batch, operand, location.strides);
      if (!strides) continue;
      const bool by_rows = strides->back() == 0 || strides->back() == 1;
      if (!by_rows && !(is_matrix && (*(strides->end() - 2) == 1 || location.source == operand.value))) continue;
      viewed.Add(location, SizesUnder(batch, operand), *strides);
      return true;
    }
    return false;
  }

  bool HoldsScores(const Value* value) const {
    return value->rank() >= 2 && value->rank() <= kMostAxes && value->count() == scores_->count() &&
           value->dim(-1) == scores_->dim(-1) && value->dim(-2) == scores_->dim(-2);
  }

  // Whether `op` can be a step in which the scores are this input.
  bool IsStep(const Op& op, int input) const {
    return ((op.as<Reshape>() != nullptr && input == 0) || LinearProgram::Takes(op, input)) &&
           HoldsScores(op.output()) && HoldsScores(op.inputs[input]) &&
           std::ranges::none_of(op.inputs, &Value::aliases_variable);
  }

  bool FindScores(const Value* value, int steps_left) {
    Op* op = FusableProducer(value);
    if (op == nullptr) return false;
    bool found = SetQueriesAndKeys(op);
    for (int i = 0; !found && steps_left > 0 && i < std::ssize(op->inputs); ++i) {
      found = IsStep(*op, i) && FindScores(op->inputs[i], steps_left - 1);
      if (found && op->as<Map>() != nullptr) before_.Append(*op, i);
    }
    if (found) parts_.push_back(op);
    return found;
  }

  // From a product, or a transpose of one.
  bool SetQueriesAndKeys(Op* op) {
    const Transpose* transpose = op->as<Transpose>();
    Op* source = transpose != nullptr ? FusableProducer(op->inputs[0]) : op;
    std::optional<Contraction> product = ContractionOf(source);
    if (!product) return false;
    if (transpose != nullptr) product->Transpose(transpose->order);
    const Extents sizes = op->output()->dims();
    const size_t last = sizes.size() - 1;
    const int keys = product->axes[1][last] != 0 ? 1 : 0;
    const Operand q = {source->inputs[1 - keys], sizes, product->axes[1 - keys]};
    const Operand k = {source->inputs[keys], sizes, product->axes[keys]};
    if (q.axes[last] != 0 || k.axes[last - 1] != 0) return false;
    if (source != op) parts_.push_back(source);
    operands_ = {q.WithMatrix(sizes[last - 1], q.axes[last - 1], product->depth, product->depth_axes[1 - keys]),
                 k.WithMatrix(product->depth, product->depth_axes[keys], sizes[last], k.axes[last])};
    return true;
  }

  bool FindResult() {
    after_ = LinearProgram(1 + static_cast<int>(before_.operands.size()));
    const Value* weights = softmax_->output();
    for (root_ = FusableUser(weights); root_ != nullptr && IsStep(*root_, weights->uses[0].input);
         root_ = FusableUser(weights)) {
      if (root_->as<Map>() != nullptr) after_.Append(*root_, weights->uses[0].input);
      parts_.push_back(root_);
      weights = root_->output();
    }
    const std::optional<Contraction> product = ContractionOf(root_);
    if (!product || root_->output()->rank() > kMostAxes) return false;
    const int own = weights->uses[0].input;
    if (product->depth_axes[own] != Axes{1} << (weights->rank() - 1)) return false;
    Value* values = root_->inputs[1 - own];

    // A transpose of the result is absorbed if the kernel can then still write whole rows.
    Op* user = FusableUser(root_->output());
    if (const Transpose* transpose = user != nullptr ? user->as<Transpose>() : nullptr) {
      Contraction transposed = *product;
      transposed.Transpose(transpose->order);
      if (SetValues(transposed, own, weights, values, user->output())) {
        parts_.push_back(std::exchange(root_, user));
        return true;
      }
    }
    return SetValues(*product, own, weights, values, root_->output());
  }

  // Each axis of the result is an axis of the weights, which are input `own`, or the one that only the values have.
  bool SetValues(const Contraction& product, int own, const Value* weights, Value* values, const Value* result) {
    const int last = weights->rank() - 1;
    result_ = {nullptr, weights->dims(), std::vector<Axes>(weights->rank())};
    std::vector<Axes> of_values(weights->rank());
    int innermost = -1;
    for (int axis = 0; axis < result->rank(); ++axis) {
      if (result->dim(axis) == 1) continue;
      const Axes axes = product.axes[own][axis];
      innermost = axes != 0 ? std::countr_zero(axes) : last;
      if (std::popcount(axes) > 1 || result_.axes[innermost] != 0) return false;
      result_.sizes[innermost] = result->dim(axis);
      result_.axes[innermost] = Axes{1} << axis;
      of_values[innermost] = product.axes[1 - own][axis];
    }
    if (of_values[last - 1] != 0 || innermost != last) return false;
    operands_.push_back(Operand{values, result_.sizes, of_values}.WithMatrix(
        weights->dim(-1), product.depth_axes[1 - own], result_.sizes[last], of_values[last]));
    return true;
  }

  Op* const softmax_;
  const Value* const scores_;
  std::vector<Op*> parts_;
  LinearProgram before_;
  LinearProgram after_;
  Op* root_ = nullptr;
  std::vector<Operand> operands_;  // Queries, keys, values, and those of the steps.
  Operand result_;
};

}  // namespace

void FuseAttention(Rewriter& rewriter) {
  ForEach<Softmax>(rewriter, [&](Op* op, const Softmax& /*core*/) {
    if (IsFloats(op->output()) && op->output()->rank() >= 2 && op->output()->rank() <= kMostAxes)
      Match(op).Fuse(rewriter);
  });
}

}  // namespace runnel::ir
