// Finds layer and RMS normalisation by algebra rather than by spelling.
//
// From a tensor x whose trailing axes are averaged, every value that depends only on x and on constants is worked out
// as a polynomial in x, its mean m, its mean square q and an inverse deviation r. One that equals scale * (x - m) * r +
// offset, or the same without m, becomes a _RowNorm.
//
// The algebra never merges constants, since floats would not: like terms are not added, and what has been scaled or
// shifted is not scaled again. The ops that would do so stay outside the norm.

#include <algorithm>
#include <array>
#include <map>
#include <valarray>

#include "compiler/pass.h"
#include "compiler/passes/views.h"

namespace runnel::ir {
namespace {

// The exponents of x, m, q and r.
using Powers = std::array<int, 4>;
constexpr Powers kOne = {0, 0, 0, 0};
constexpr Powers kX = {1, 0, 0, 0};
constexpr Powers kMean = {0, 1, 0, 0};
constexpr Powers kMeanSquare = {0, 0, 1, 0};
constexpr Powers kSquaredMean = {0, 2, 0, 0};
constexpr Powers kInverse = {0, 0, 0, 1};
constexpr Powers kDeviation = {0, 0, 0, -1};
constexpr Powers kScaledX = {1, 0, 0, 1};
constexpr Powers kScaledMean = {0, 1, 0, 1};

// One for each column, or one for all.
using Coefficient = std::valarray<double>;
// No coefficient is all zeros.
using Polynomial = std::map<Powers, Coefficient>;

// Every spelling stays well within these.
constexpr size_t kMostValues = 48;
constexpr size_t kMostTerms = 4;

Coefficient Widened(const Coefficient& c, size_t size) { return c.size() >= size ? c : Coefficient(c[0], size); }

Polynomial Term(const Powers& powers, double coefficient = 1) { return {{powers, Coefficient(coefficient, 1)}}; }

void AddTerm(Polynomial& sum, const Powers& powers, const Coefficient& c) {
  const auto [term, fresh] = sum.try_emplace(powers, c);
  if (!fresh) term->second = Coefficient(Widened(term->second, c.size()) + Widened(c, term->second.size()));
  if (std::all_of(std::begin(term->second), std::end(term->second), [](double x) { return x == 0; })) sum.erase(term);
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [powers, c] : b) AddTerm(a, powers, c);
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [p, c] : a) {
    for (const auto& [q, d] : b) {
      AddTerm(product, {p[0] + q[0], p[1] + q[1], p[2] + q[2], p[3] + q[3]},
              Widened(c, d.size()) * Widened(d, c.size()));
    }
  }
  return product;
}

Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * Term(kOne, -1); }

Coefficient CoefficientOf(const Polynomial& p, const Powers& powers) {
  const auto found = p.find(powers);
  return found != p.end() ? found->second : Coefficient(0.0, 1);
}

bool IsNear(const Coefficient& c, double value) { return c.size() == 1 && std::abs(c[0] - value) < 1e-6; }

// Whether multiplying by it at most changes the signs of constants.
bool IsUnit(const Polynomial& p) {
  return std::ranges::all_of(p, [](const auto& term) { return IsNear(term.second, 1) || IsNear(term.second, -1); });
}

bool HaveLikeTerms(const Polynomial& a, const Polynomial& b) {
  return std::ranges::any_of(a, [&](const auto& term) { return b.contains(term.first); });
}

// If `op` takes moments over the axes from some one to the last, and those hold several elements, that axis.
std::optional<int> FirstTrailingAxis(const Op& op) {
  if (!op.is_pure() || op.inputs.empty() || !IsFixedFloats(op.inputs[0]) || !IsFixedFloats(op.output()))
    return std::nullopt;
  const Shape& shape = op.inputs[0]->shape;
  int first = shape.rank();
  if (op.is("FusedBatchNorm") || op.is("FusedBatchNormV2") || op.is("FusedBatchNormV3")) {
    if (op.attrs.Bool("is_training") && op.attrs.String("data_format") == "NCHW" && shape[0] == 1) first = 2;
  } else if (const std::optional<Dims> axes =
                 op.is("Mean") || op.is("Sum") ? ConstantInts(op.inputs[1]) : std::nullopt) {
    const auto reduces = [&](int axis) {
      return std::ranges::count(*axes, axis) + std::ranges::count(*axes, axis - shape.rank()) > 0;
    };
    while (first > 0 && reduces(first - 1)) --first;
    if (shape.rank() - first != axes->size()) return std::nullopt;
  }
  return shape.Sub(first).num_elements() > 1 ? std::optional(first) : std::nullopt;
}

// The values that follow from one x.
class Algebra {
 public:
  Algebra(Value* x, int first_axis, const Op& reduction)
      : x_(x),
        row_(FixedShape(x).Sub(first_axis)),
        per_row_(FixedShape(x)),
        region_(reduction.region),
        guard_(reduction.guard) {
    for (int axis = first_axis; axis < per_row_.rank(); ++axis) per_row_.set_dim(axis, 1);
    known_[x] = Term(kX);
    order_.push_back(x);
    for (size_t i = 0; i < order_.size() && order_.size() < kMostValues; ++i) {
      for (const Use& use : order_[i]->uses) Visit(*use.op);
    }
  }

  // Replaces the furthest values that are norms.
  void Fuse(Rewriter& rewriter) const {
    std::vector<Op*> parts;
    for (const Value* value : Span<Value* const>(order_).subspan(1)) parts.push_back(value->producer);
    for (auto value = order_.rbegin(); value != order_.rend(); ++value) {
      if ((*value)->producer == nullptr || (*value)->uses.empty() || !IsNorm(*value)) continue;
      const Polynomial& p = known_.at(*value);
      Op* root = (*value)->producer;
      Op* norm =
          rewriter.AddOp(root, kRowNorm, {x_, Row(rewriter, p.at(kScaledX)), Row(rewriter, CoefficientOf(p, kOne))},
                         {{"centered", centered_}, {"divides", divides_}, {"epsilon", *epsilon_}}, {DT_FLOAT});
      for (const Op* part : std::exchange(parts, {})) {
        if (part != root) norm->fused_nodes.push_back(part->name);
      }
      rewriter.Forward(root, rewriter.Reshaped(root, norm->output(), (*value)->shape));
    }
  }

 private:
  bool IsFull(const Value* value) const { return value->shape.num_elements() == x_->shape.num_elements(); }
  // Whether broadcasting lines the rows and columns of a value up with those of x.
  bool IsAligned(const Value* value) const { return value->shape == x_->shape || value->shape == per_row_; }

  bool IsNorm(const Value* value) const {
    const Polynomial& p = known_.at(value);
    if (!IsFull(value) || !p.contains(kScaledX)) return false;
    const Polynomial unit = centered_ ? Term(kScaledX) - Term(kScaledMean) : Term(kScaledX);
    const Polynomial rest = p - unit * Polynomial{{kOne, p.at(kScaledX)}};
    return rest.size() == rest.count(kOne);
  }

  Value* Row(Rewriter& rewriter, const Coefficient& c) const {
    Tensor row(DT_FLOAT, {row_.num_elements()});
    for (size_t i = 0; i < row.NumElements(); ++i) row.base<float>()[i] = static_cast<float>(c[i % c.size()]);
    return rewriter.Constant(row);
  }

  // A constant that is broadcast against `other`.
  std::optional<Polynomial> OfConstant(const Value* value, const Value* other) const {
    if (!value->is_constant() || !IsFixedFloats(value)) return std::nullopt;
    Coefficient c;
    if (const std::optional<float> uniform = UniformFloat(value)) {
      c = Coefficient(*uniform, 1);
    } else if (SpansRow(value->shape, IsFull(other) ? other->shape : x_->shape, row_.num_elements()) &&
               (IsFull(other) || IsAligned(other))) {
      c = Coefficient(CastTo(*value->constant, DT_DOUBLE).base<double>(), row_.num_elements());
    } else {
      return std::nullopt;
    }
    return std::isfinite(c.sum()) ? std::optional(Polynomial() + Polynomial{{kOne, c}}) : std::nullopt;
  }

  void Visit(const Op& op) {
    if (!op.is_pure() || op.region != region_ || op.guard != guard_ || op.outputs.empty() ||
        !IsFixedFloats(op.output()) || known_.contains(op.output()) ||
        std::any_of(op.outputs.begin() + 1, op.outputs.end(), [](const Value* v) { return !v->uses.empty(); })) {
      return;
    }
    const std::optional<Polynomial> p =
        op.inputs.size() == 2 && op.inputs[1]->type == DT_FLOAT ? OfBinary(op) : OfUnary(op);
    const bool fits = IsFull(op.output()) || op.output()->shape.num_elements() == per_row_.num_elements();
    if (!p || p->empty() || !fits || p->size() > kMostTerms) return;
    known_[op.output()] = *p;
    order_.push_back(op.output());
  }

  std::optional<Polynomial> OfUnary(const Op& op) {
    if (!known_.contains(op.inputs[0])) return std::nullopt;
    const Polynomial& a = known_.at(op.inputs[0]);
    if (op.has(kView)) return a;
    if (op.is("Neg")) return Polynomial() - a;
    if (op.is("Square")) return a * a;
    if (op.is("Reciprocal")) return Inverse(a);
    if (op.is("Rsqrt") || op.is("Sqrt")) return Root(a, op.is("Sqrt") ? kDeviation : kInverse);
    if (op.is("Mean") || op.is("Sum")) return Average(op, a);
    return OfBatchNorm(op, a);
  }

  std::optional<Polynomial> OfBinary(const Op& op) {
    Polynomial sides[2];
    for (const int i : {0, 1}) {
      const Value* input = op.inputs[i];
      const Value* other = op.inputs[1 - i];
      const std::optional<Polynomial> p = known_.contains(input) ? known_.at(input) : OfConstant(input, other);
      if (!p) return std::nullopt;
      const bool spreads = op.output()->shape.num_elements() != input->shape.num_elements();
      if (!input->is_constant() && !IsAligned(input) && (spreads || !other->is_constant())) return std::nullopt;
      if (!input->is_constant() && spreads && op.output()->shape != x_->shape) return std::nullopt;
      sides[i] = *p;
    }
    const auto& [a, b] = sides;
    const bool adds = IsAddition(&op) || op.is("Sub") || op.is("SquaredDifference");
    if (adds && HaveLikeTerms(a, b)) return std::nullopt;
    if (IsAddition(&op)) return a + b;
    if (op.is("Sub")) return a - b;
    if (op.is("SquaredDifference")) return (a - b) * (a - b);
    if (op.is("Mul") || op.is("RealDiv") || op.is("Div")) return OfProduct(op, a, b);
    // A variance that is computed as q - m^2 is kept from rounding below zero.
    if (op.is("Maximum") && (a.empty() || b.empty())) return IsVariance(a + b) ? std::optional(a + b) : std::nullopt;
    const std::optional<float> exponent = op.is("Pow") ? UniformFloat(op.inputs[1]) : std::nullopt;
    if (exponent == 2.0F) return a * a;
    return exponent == 0.5F ? Root(a, kDeviation) : exponent == -0.5F ? Root(a, kInverse) : std::nullopt;
  }

  std::optional<Polynomial> OfProduct(const Op& op, const Polynomial& a, const Polynomial& b) {
    const std::optional<Polynomial> factor = op.is("Mul") ? b : Inverse(b);
    if (!factor) return std::nullopt;
    const auto is_sum = [](const Value* input) { return input->made_by("Sum") != nullptr; };
    if (std::ranges::any_of(op.inputs, is_sum) && IsUnit(a * *factor)) return a * *factor;
    const auto is_shifted = [&](int i, const Polynomial& p) {
      return !op.inputs[i]->is_constant() && p.contains(kOne);
    };
    if (is_shifted(0, a) || is_shifted(1, b) || !(IsUnit(b) || (op.is("Mul") && IsUnit(a)))) return std::nullopt;
    divides_ = divides_ || (!op.is("Mul") && a.contains(kX) && b.contains(kDeviation));
    return a * *factor;
  }

  static std::optional<Polynomial> Inverse(const Polynomial& p) {
    if (p.size() != 1) return std::nullopt;
    const auto& [powers, c] = *p.begin();
    if (powers != Powers{0, 0, 0, powers[3]} || c.size() != 1) return std::nullopt;
    return Term({0, 0, 0, -powers[3]}, 1 / c[0]);
  }

  // q - m^2, or q.
  static bool IsVariance(const Polynomial& p) {
    return IsNear(CoefficientOf(p, kMeanSquare), 1) &&
           (p.size() == 1 || (p.size() == 2 && IsNear(CoefficientOf(p, kSquaredMean), -1)));
  }

  // Defines r, if nothing has yet.
  std::optional<Polynomial> Root(Polynomial p, const Powers& result) {
    const Coefficient epsilon = CoefficientOf(p, kOne);
    p.erase(kOne);
    if (!IsVariance(p) || epsilon.size() != 1 || epsilon_) return std::nullopt;
    centered_ = p.size() == 2;
    epsilon_ = epsilon[0];
    return Term(result);
  }

  std::optional<Polynomial> Average(const Op& op, const Polynomial& p) const {
    if (op.inputs[0]->shape != x_->shape || op.output()->shape.num_elements() != per_row_.num_elements() ||
        !FirstTrailingAxis(op))
      return std::nullopt;
    Polynomial mean;
    for (const auto& [powers, c] : p) {
      if (powers[0] > 2 || c.size() != 1) return std::nullopt;
      AddTerm(mean, {0, powers[1] + (powers[0] == 1), powers[2] + (powers[0] == 2), powers[3]}, c);
    }
    return op.is("Sum") ? mean * Term(kOne, static_cast<double>(row_.num_elements())) : mean;
  }

  // Keras 2 normalises rows as the channels of one image in training.
  std::optional<Polynomial> OfBatchNorm(const Op& op, const Polynomial& p) {
    if (op.inputs[0] != x_ || FirstTrailingAxis(op) != x_->shape.rank() - row_.rank()) return std::nullopt;
    const std::optional<float> scale = UniformFloat(op.inputs[1]);
    const std::optional<float> offset = UniformFloat(op.inputs[2]);
    if (!scale || !offset ||
        !Root(Term(kMeanSquare) - Term(kSquaredMean) + Term(kOne, op.attrs.Float("epsilon")), kInverse))
      return std::nullopt;
    return (p - Term(kMean)) * Term(kInverse, *scale) + Term(kOne, *offset);
  }

  Value* x_;
  TensorShape row_;
  TensorShape per_row_;
  const Region* region_;
  const Value* guard_;
  std::map<const Value*, Polynomial> known_;
  std::vector<Value*> order_;
  bool centered_ = false;
  bool divides_ = false;
  std::optional<double> epsilon_;
};

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    const std::optional<int> axis = op->region != nullptr ? FirstTrailingAxis(*op) : std::nullopt;
    if (!axis) continue;
    Value* x = op->inputs[0];
    const Op* source = x->producer;
    if (source != nullptr &&
        (source->is("Square") || source->is("Pow") || (source->is("Mul") && source->inputs[0] == source->inputs[1])) &&
        source->inputs[0]->shape == x->shape) {
      x = source->inputs[0];
    }
    if (IsSteadyFloats(x)) Algebra(x, *axis, *op).Fuse(rewriter);
  }
}

const Pass kPass("fuse_row_norm", Stage::kPatterns, Run);

}  // namespace
}  // namespace runnel::ir
