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

#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

using simd::Binary;
using simd::Unary;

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

Polynomial Monomial(const Powers& powers, double coefficient = 1) { return {{powers, Coefficient(coefficient, 1)}}; }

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

Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * Monomial(kOne, -1); }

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

// If `op` takes moments over the axes from some one to the last, and those may hold several elements, that axis.
std::optional<int> FirstTrailingAxis(const Op& op) {
  const auto* reduce = op.as<Reduce>();
  const auto* norm = op.as<Norm>();
  if ((norm == nullptr && (reduce == nullptr || reduce->kind == Reduce::Kind::kMax)) || !IsFloats(op.inputs[0]))
    return std::nullopt;
  const Shape& shape = op.inputs[0]->shape;
  const int first = shape.rank() - (norm != nullptr ? norm->op.axes : static_cast<int>(reduce->axes.size()));
  const bool trails = first < shape.rank() && (norm != nullptr || reduce->axes[0] == first);
  return trails && shape.Sub(first).num_elements() != 1 ? std::optional(first) : std::nullopt;
}

bool IsSum(const Value* value) {
  return value->from<Reduce>() != nullptr && value->from<Reduce>()->kind == Reduce::Kind::kSum;
}

// The values that follow from one x.
class Algebra {
 public:
  Algebra(Value* x, int first_axis, const Op& reduction)
      : x_(x),
        first_axis_(first_axis),
        length_(x->shape.Sub(first_axis).num_elements()),
        per_row_(x->dims()),
        region_(reduction.region),
        guard_(reduction.guard) {
    std::fill(per_row_.begin() + first_axis, per_row_.end(), 1);
    known_[x] = Monomial(kX);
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
      Op* root = (*value)->producer;
      if (root == nullptr || root->as<Map>() == nullptr || (*value)->uses.empty() || !IsNorm(*value)) continue;
      const Polynomial& p = known_.at(*value);
      Builder b(rewriter, root);
      Value* norm = b.Normalized({x_->rank() - first_axis_, centered_, divides_, static_cast<float>(*epsilon_)}, x_,
                                 Row(rewriter, p.at(kScaledX)), Row(rewriter, CoefficientOf(p, kOne)));
      Rewriter::Credit(norm->producer, std::exchange(parts, {}));
      rewriter.Forward(root, b.Reshaped(norm, (*value)->dims()));
    }
  }

 private:
  bool IsFull(const Value* value) const { return value->count() == x_->count(); }
  // Whether broadcasting lines the rows and columns of a value up with those of x.
  bool IsAligned(const Value* value) const { return SameDims(*value, *x_) || value->dims() == per_row_; }

  bool IsNorm(const Value* value) const {
    const Polynomial& p = known_.at(value);
    if (!IsFull(value) || !p.contains(kScaledX)) return false;
    const Polynomial unit = centered_ ? Monomial(kScaledX) - Monomial(kScaledMean) : Monomial(kScaledX);
    const Polynomial rest = p - unit * Polynomial{{kOne, p.at(kScaledX)}};
    return rest.size() == rest.count(kOne);
  }

  static Value* Row(Rewriter& rewriter, const Coefficient& c) {
    Tensor row(DT_FLOAT, {std::ssize(c)});
    for (size_t i = 0; i < c.size(); ++i) row.base<float>()[i] = static_cast<float>(c[i]);
    return rewriter.Constant(row);
  }

  // A constant that is broadcast against `other`.
  std::optional<Polynomial> OfConstant(const Value* value, const Value* other) const {
    if (!value->is_constant() || !IsFloats(value)) return std::nullopt;
    Coefficient c;
    if (const std::optional<float> uniform = UniformFloat(value)) {
      c = Coefficient(*uniform, 1);
    } else if (length_ > 0 && SpansRow(value, IsFull(other) ? other : x_, length_) &&
               (IsFull(other) || IsAligned(other))) {
      c = Coefficient(CastTo(*value->constant, DT_DOUBLE).base<double>(), length_);
    } else {
      return std::nullopt;
    }
    return std::isfinite(c.sum()) ? std::optional(Polynomial() + Polynomial{{kOne, c}}) : std::nullopt;
  }

  void Visit(const Op& op) {
    if (op.core == nullptr || op.region != region_ || op.guard != guard_ || op.outputs.size() != 1 ||
        !IsFloats(op.output()) || known_.contains(op.output())) {
      return;
    }
    const std::optional<Polynomial> p = BinaryOf(&op) != Binary::kNone ? OfBinary(op) : OfUnary(op);
    const bool fits = IsFull(op.output()) || op.output()->count() == ProductOf(per_row_);
    if (!p || p->empty() || !fits || p->size() > kMostTerms) return;
    known_[op.output()] = *p;
    order_.push_back(op.output());
  }

  std::optional<Polynomial> OfUnary(const Op& op) {
    if (!known_.contains(op.inputs[0])) return std::nullopt;
    const Polynomial& a = known_.at(op.inputs[0]);
    const Unary function = UnaryOf(&op);
    const float exponent = op.as<Power>() != nullptr ? op.as<Power>()->exponent : 1;
    if (op.as<Reshape>() != nullptr) return a;
    if (function == Unary::kNeg) return Polynomial() - a;
    if (function == Unary::kSquare || exponent == 2) return a * a;
    if (function == Unary::kReciprocal) return Inverse(a);
    if (function == Unary::kSqrt || exponent == 0.5F) return Root(a, kDeviation);
    if (function == Unary::kRsqrt || exponent == -0.5F) return Root(a, kInverse);
    if (FirstTrailingAxis(op) != first_axis_ || !SameDims(*op.inputs[0], *x_)) return std::nullopt;
    return op.as<Norm>() != nullptr ? OfNorm(op) : Average(op, a);
  }

  std::optional<Polynomial> OfBinary(const Op& op) {
    Polynomial sides[2];
    for (const int i : {0, 1}) {
      const Value* input = op.inputs[i];
      const Value* other = op.inputs[1 - i];
      const std::optional<Polynomial> p = known_.contains(input) ? known_.at(input) : OfConstant(input, other);
      if (!p) return std::nullopt;
      const bool spreads = op.output()->count() != input->count();
      if (!input->is_constant() && !IsAligned(input) && (spreads || !other->is_constant())) return std::nullopt;
      if (!input->is_constant() && spreads && !SameDims(*op.output(), *x_)) return std::nullopt;
      sides[i] = *p;
    }
    const auto& [a, b] = sides;
    const Binary function = BinaryOf(&op);
    if (function == Binary::kMul || function == Binary::kDiv) return OfProduct(op, a, b);
    // A variance that is computed as q - m^2 is kept from rounding below zero.
    if (function == Binary::kMaximum && (a.empty() || b.empty()))
      return IsVariance(a + b) ? std::optional(a + b) : std::nullopt;
    if (HaveLikeTerms(a, b)) return std::nullopt;
    if (function == Binary::kAdd) return a + b;
    if (function == Binary::kSub) return a - b;
    return function == Binary::kSquaredDifference ? std::optional((a - b) * (a - b)) : std::nullopt;
  }

  std::optional<Polynomial> OfProduct(const Op& op, const Polynomial& a, const Polynomial& b) {
    const bool multiplies = BinaryOf(&op) == Binary::kMul;
    const std::optional<Polynomial> factor = multiplies ? b : Inverse(b);
    if (!factor) return std::nullopt;
    if (std::ranges::any_of(op.inputs, IsSum) && IsUnit(a * *factor)) return a * *factor;
    const auto is_shifted = [&](int i, const Polynomial& p) {
      return !op.inputs[i]->is_constant() && p.contains(kOne);
    };
    if (is_shifted(0, a) || is_shifted(1, b) || !(IsUnit(b) || (multiplies && IsUnit(a)))) return std::nullopt;
    divides_ = divides_ || (!multiplies && a.contains(kX) && b.contains(kDeviation));
    return a * *factor;
  }

  static std::optional<Polynomial> Inverse(const Polynomial& p) {
    if (p.size() != 1) return std::nullopt;
    const auto& [powers, c] = *p.begin();
    if (powers != Powers{0, 0, 0, powers[3]} || c.size() != 1) return std::nullopt;
    return Monomial({0, 0, 0, -powers[3]}, 1 / c[0]);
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
    return Monomial(result);
  }

  std::optional<Polynomial> Average(const Op& op, const Polynomial& p) const {
    if (IsSum(op.output()) && length_ < 0) return std::nullopt;
    Polynomial mean;
    for (const auto& [powers, c] : p) {
      if (powers[0] > 2 || c.size() != 1) return std::nullopt;
      AddTerm(mean, {0, powers[1] + (powers[0] == 1), powers[2] + (powers[0] == 2), powers[3]}, c);
    }
    return IsSum(op.output()) ? mean * Monomial(kOne, static_cast<double>(length_)) : mean;
  }

  // A norm that is one op already may take in the scale and the offset that follow it.
  std::optional<Polynomial> OfNorm(const Op& op) {
    const NormOp& norm = op.as<Norm>()->op;
    const std::optional<float> scale = NumberOf(op.inputs[1]);
    const std::optional<float> offset = NumberOf(op.inputs[2]);
    if (op.inputs[0] != x_ || !norm.centered || norm.divides || !scale || !offset ||
        !Root(Monomial(kMeanSquare) - Monomial(kSquaredMean) + Monomial(kOne, norm.epsilon), kInverse))
      return std::nullopt;
    return (Monomial(kX) - Monomial(kMean)) * Monomial(kInverse, *scale) + Monomial(kOne, *offset);
  }

  Value* x_;
  int first_axis_;
  int64_t length_;  // Of a row, if it is a constant.
  Extents per_row_;
  const Region* region_;
  const Value* guard_;
  std::map<const Value*, Polynomial> known_;
  std::vector<Value*> order_;
  bool centered_ = false;
  bool divides_ = false;
  std::optional<double> epsilon_;
};

bool IsSquare(const Op* op) {
  return UnaryOf(op) == Unary::kSquare || (op != nullptr && op->as<Power>() != nullptr) ||
         (BinaryOf(op) == Binary::kMul && op->inputs[0] == op->inputs[1]);
}

}  // namespace

void FuseRowNorm(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    const std::optional<int> axis = op->region != nullptr ? FirstTrailingAxis(*op) : std::nullopt;
    if (!axis) continue;
    Value* x = op->inputs[0];
    if (op->as<Reduce>() != nullptr && IsSquare(x->producer)) x = x->producer->inputs[0];
    if (IsSteadyFloats(x)) Algebra(x, *axis, *op).Fuse(rewriter);
  }
}

}  // namespace runnel::ir
