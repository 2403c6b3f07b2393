// Recognises the activations that graphs spell out in several ops: swish, hard swish, GELU, PReLU and leaky ReLU.
//
//   0.5 * x * (1 + Erf(x / 1.41421)) -> Gelu(x)
//
// It works the ops out symbolically, so their order and the way in which constants are split do not matter. Algebra
// knows nothing of rounding, NaN or infinity, so what it finds is then tried on numbers beside the ops themselves.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include "compiler/passes/passes.h"
#include "ops/evaluate.h"

namespace runnel::ir {
namespace {

using simd::Binary;
using simd::Unary;

struct Activation {
  Unary function = Unary::kNone;
  std::vector<float> slopes;  // Without a function: one for all, or one for each index of the last axis.
  std::vector<Op*> ops;       // The last gives the result, and nothing else reads what the others give.
};

// A cubic in x.
using Polynomial = std::array<double, 4>;

// Constants arrive rounded to floats, often after a float operation or two.
bool Near(const Polynomial& a, const Polynomial& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return std::abs(x - y) <= 1e-6 * std::abs(y); });
}

std::optional<Polynomial> Times(const Polynomial& a, const Polynomial& b) {
  Polynomial product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

// plain(x) + factor(x) * gate(x), where the activation is x * gate(x).
struct Gated {
  static Gated Input() { return {{0, 1}}; }

  static std::optional<Gated> Constant(Span<const float> numbers) {
    return numbers.size() == 1 ? std::optional(Gated{{numbers[0]}}) : std::nullopt;
  }

  static std::optional<Gated> Apply(const MapStep& step, const Gated& a, const Gated& b, const Gated& /*mask*/) {
    if (step.binary == Binary::kAdd) return Sum(a, b, 1);
    if (step.binary == Binary::kSub) return Sum(a, b, -1);
    if (step.unary == Unary::kNeg) return Sum({}, a, -1);
    if (step.binary == Binary::kMul) return Product(a, b);
    if (step.unary == Unary::kSquare) return Product(a, a);
    if (step.binary == Binary::kDiv && b.gate == Unary::kNone && b.plain == Polynomial{b.plain[0]})
      return Product(a, {{1 / b.plain[0]}});
    return a.gate == Unary::kNone ? Gate(step.unary, a.plain) : std::nullopt;
  }

  static std::optional<Gated> Apply(const Op& op, const Gated& a, const Gated& /*b*/) {
    const std::optional<Gated> square =
        op.as<Power>() != nullptr && op.as<Power>()->exponent == 3 ? Product(a, a) : std::nullopt;
    return square ? Product(*square, a) : std::nullopt;
  }

  std::optional<Activation> AsActivation() const {
    if (gate == Unary::kNone || !Near(plain, {}) || !Near(factor, {0, 1})) return std::nullopt;
    return Activation{gate};
  }

  Polynomial plain{};
  Polynomial factor{};
  Unary gate = Unary::kNone;

 private:
  static std::optional<Gated> Gate(Unary function, const Polynomial& argument) {
    constexpr double kRootHalf = std::numbers::sqrt2 / 2;
    constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (function == Unary::kSigmoid && Near(argument, {0, 1})) return Gated{{}, {1}, Unary::kSwish};
    if (function == Unary::kRelu6 && Near(argument, {3, 1})) return Gated{{}, {6}, Unary::kHardSwish};
    if (function == Unary::kErf && Near(argument, {0, kRootHalf})) return Gated{{-1}, {2}, Unary::kGelu};
    if (function == Unary::kErfc && Near(argument, {0, -kRootHalf})) return Gated{{}, {2}, Unary::kGeluErfc};
    if (function == Unary::kTanh && Near(argument, {0, kTanhScale, 0, 0.044715 * kTanhScale}))
      return Gated{{-1}, {2}, Unary::kGeluTanh};
    return std::nullopt;
  }

  static std::optional<Gated> Sum(Gated a, const Gated& b, double sign) {
    if (a.gate != Unary::kNone && b.gate != Unary::kNone && a.gate != b.gate) return std::nullopt;
    a.gate = std::max(a.gate, b.gate);
    for (size_t i = 0; i < a.plain.size(); ++i) {
      a.plain[i] += sign * b.plain[i];
      a.factor[i] += sign * b.factor[i];
    }
    return a;
  }

  static std::optional<Gated> Product(const Gated& a, const Gated& b) {
    if (b.gate != Unary::kNone) return a.gate == Unary::kNone ? Product(b, a) : std::nullopt;
    const std::optional<Polynomial> plain = Times(a.plain, b.plain);
    const std::optional<Polynomial> factor = Times(a.factor, b.plain);
    return plain && factor ? std::optional(Gated{*plain, *factor, a.gate}) : std::nullopt;
  }
};

// above * x for x > 0 and below * x otherwise or, if `constant`, just `above`. Each has one number or one a channel.
struct Slopes {
  using Numbers = std::vector<float>;

  static Slopes Input() { return {{1}, {1}}; }

  static std::optional<Slopes> Constant(Span<const float> numbers) {
    return Slopes{{numbers.begin(), numbers.end()}, {numbers.begin(), numbers.end()}, true};
  }

  static std::optional<Slopes> Apply(const MapStep& step, const Slopes& a, const Slopes& b, const Slopes& mask) {
    const auto larger = [](float x, float y) { return std::max(x, y); };
    const auto smaller = [](float x, float y) { return std::min(x, y); };
    const Slopes zero = {{0}, {0}};
    if (step.selects()) return Choose(mask, a, b);
    if (step.binary == Binary::kMul)
      return a.constant != b.constant ? std::optional(Join(a, b, std::multiplies(), std::multiplies())) : std::nullopt;
    if (!a.IsLinear() || !b.IsLinear()) return std::nullopt;
    if (step.unary == Unary::kRelu) return Join(a, zero, larger, smaller);
    if (step.unary == Unary::kNeg) return Join(zero, a, std::minus(), std::minus());
    if (step.unary == Unary::kAbs) return Join(a, Join(zero, a, std::minus(), std::minus()), larger, smaller);
    if (step.binary == Binary::kAdd) return Join(a, b, std::plus(), std::plus());
    if (step.binary == Binary::kSub) return Join(a, b, std::minus(), std::minus());
    if (step.binary == Binary::kMaximum) return Join(a, b, larger, smaller);
    if (step.binary == Binary::kMinimum) return Join(a, b, smaller, larger);
    return std::nullopt;
  }

  static std::optional<Slopes> Apply(const Op& op, const Slopes& a, const Slopes& b) {
    const Compare* compare = op.as<Compare>();
    if (compare == nullptr || !a.IsLinear() || !b.IsLinear()) return std::nullopt;
    return compare->above ? Test(a, b) : Test(b, a);
  }

  std::optional<Activation> AsActivation() const {
    if (is_test || std::ranges::count(above, 1.0F) != std::ssize(above)) return std::nullopt;
    return Activation{.slopes = below};
  }

  Numbers above;
  Numbers below;
  bool constant = false;
  bool is_test = false;  // A bool, which is true on the sides of zero that have a 1.

 private:
  // Only a comparison of x itself with zero, since others may tie.
  static std::optional<Slopes> Test(const Slopes& larger, const Slopes& smaller) {
    const Slopes& x = larger.constant ? smaller : larger;
    if (larger.constant == smaller.constant || x.above != Numbers{1} || x.below != Numbers{1}) return std::nullopt;
    return Slopes{{larger.constant ? 0.0F : 1.0F}, {larger.constant ? 1.0F : 0.0F}, false, true};
  }

  static std::optional<Slopes> Choose(const Slopes& test, const Slopes& yes, const Slopes& no) {
    if (!test.is_test || yes.is_test || no.is_test || !yes.IsLinear() || !no.IsLinear()) return std::nullopt;
    const auto first = [](float a, float /*b*/) { return a; };
    const auto second = [](float /*a*/, float b) { return b; };
    return test.above[0] != 0 ? Join(yes, no, first, second) : Join(yes, no, second, first);
  }

  bool IsLinear() const { return !constant || std::ranges::count(above, 0.0F) == std::ssize(above); }

  static Slopes Join(const Slopes& a, const Slopes& b, FunctionRef<float(float, float)> up,
                     FunctionRef<float(float, float)> down) {
    Slopes joined;
    for (size_t i = 0; i < std::max(a.above.size(), b.above.size()); ++i) {
      joined.above.push_back(up(a.above[i % a.above.size()], b.above[i % b.above.size()]));
      joined.below.push_back(down(a.below[i % a.below.size()], b.below[i % b.below.size()]));
    }
    return joined;
  }
};

// Takes in the ops that depend only on x and constants, one at a time, until the last is the only way out.
template <class Form>
class Search {
 public:
  explicit Search(const Value* x) : x_(x), values_{x}, forms_{{x, Form::Input()}} {}

  std::optional<Activation> Run() {
    constexpr size_t kMostOps = 12;
    while (ops_.size() < kMostOps && Grow()) {
      std::optional<Activation> found = forms_[values_.back()].AsActivation();
      const auto stays_inside = [&](const Value* value) { return StaysInside(*value); };
      if (!found || ops_.size() < 2 || !std::all_of(values_.begin() + 1, values_.end() - 1, stays_inside)) continue;
      found->ops = ops_;
      return found;
    }
    return std::nullopt;
  }

 private:
  bool StaysInside(const Value& value) const {
    return !value.producer->keep &&
           std::ranges::all_of(value.uses, [&](const Use& use) { return std::ranges::count(ops_, use.op) > 0; });
  }

  bool Grow() {
    constexpr size_t kMostUses = 6;
    for (const Value* value : values_) {
      if (value->uses.size() > kMostUses) return false;
      for (const Use& use : value->uses) {
        const std::optional<Form> form = FormOf(*use.op);
        if (!form) continue;
        ops_.push_back(use.op);
        values_.push_back(use.op->output());
        forms_[values_.back()] = *form;
        return true;
      }
    }
    return false;
  }

  std::optional<Form> FormOf(const Value* input) const {
    if (const auto known = forms_.find(input); known != forms_.end()) return known->second;
    if (!input->is_constant() || !IsFloats(input) || !LeavesShape(input, x_)) return std::nullopt;
    const Span<const float> numbers = input->constant->values<float>();
    return numbers.size() == 1 || std::ssize(numbers) == input->shape[-1] ? Form::Constant(numbers) : std::nullopt;
  }

  std::optional<Form> FormOf(const Op& op) const {
    const Map* map = op.as<Map>();
    const Op& first = *x_->uses[0].op;
    if ((map == nullptr && op.as<Power>() == nullptr && op.as<Compare>() == nullptr) || forms_.contains(op.output()) ||
        op.region != first.region || op.guard != first.guard)
      return std::nullopt;
    std::vector<Form> operands;
    for (const Value* input : op.inputs) {
      std::optional<Form> operand = FormOf(input);
      if (!operand) return std::nullopt;
      operands.push_back(std::move(*operand));
    }
    if (map == nullptr) return Form::Apply(op, operands[0], operands[1]);
    std::vector<Form> results;
    for (const MapStep& step : map->program.steps) {
      const auto of = [&](const Term& given) {
        const Term& term = given.kind != Term::Kind::kNone ? given : step.a;
        return term.is_number() ? *Form::Constant({term.number}) : (term.is_operand() ? operands : results)[term.index];
      };
      std::optional<Form> result = Form::Apply(step, of(step.a), of(step.b), of(step.mask));
      if (!result) return std::nullopt;
      results.push_back(std::move(*result));
    }
    return results.back();
  }

  const Value* const x_;
  std::vector<const Value*> values_;
  std::vector<Op*> ops_;
  std::map<const Value*, Form> forms_;
};

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// The special values; sizes at which a constant that is added or multiplied and then taken out again shows; and numbers
// whose products round in different ways.
constexpr float kTrials[] = {NAN,   kInfinity, -kInfinity, 0,     1e12F, -1e12F, 1e-12F, -1e-12F, 0.3F,  -0.3F,  0.77F,
                             -0.7F, -1,        1.9F,       -1.3F, -2.1F, 2.9F,   -3,     -4.7F,   -6.1F, -7,     -11,
                             -25,   25,        -41,        -49,   -55,   -97,    -0.11F, -0.59F,  -123,  -0.013F};

// Whether the ops give what the activation does. Slopes must do so exactly, and gates to within their rounding.
bool Agrees(const Activation& found, const Value* x, KernelEnvironment& environment) {
  const int64_t columns = std::max<int64_t>(std::ssize(found.slopes), 1);
  const int64_t count = std::ssize(kTrials) * columns;
  Tensor trials(DT_FLOAT, {std::ssize(kTrials), columns});
  for (int64_t i = 0; i < count; ++i) trials.base<float>()[i] = kTrials[i / columns];
  std::map<const Value*, Tensor> known = {{x, trials}};
  const Status status = CatchBadInput([&] {
    for (const Op* op : found.ops) {
      std::vector<Tensor> inputs;
      for (const Value* input : op->inputs) inputs.push_back(input->is_constant() ? *input->constant : known.at(input));
      known[op->output()] = EvaluateOp(*op, inputs, environment)[0];
    }
  });
  if (!status.ok() || known[found.ops.back()->output()].NumElements() != count) return false;
  const float* wanted = known[found.ops.back()->output()].base<float>();
  std::vector<float> fused(count);
  const bool is_gate = found.function != Unary::kNone;
  const simd::ElementLoop loop = is_gate ? LoopOf(found.function) : LoopOf(Binary::kLeakyRelu);
  for (int64_t i = 0; i < count; i += columns) loop(trials.base<float>() + i, found.slopes.data(), &fused[i], columns);
  const float tolerance = is_gate ? 1e-6F : 0;
  for (int64_t i = 0; i < count; ++i) {
    const float input = kTrials[i / columns];
    const bool near = std::isfinite(input) && std::abs(fused[i] - wanted[i]) <= tolerance * std::abs(input);
    if (!near && fused[i] != wanted[i] && !(std::isnan(fused[i]) && std::isnan(wanted[i]))) return false;
  }
  return true;
}

void Find(Rewriter& rewriter, Value* x) {
  // Each spelling reads x at least twice.
  if (x->uses.size() < 2 || !IsSteadyFloats(x)) return;
  std::optional<Activation> found = Search<Gated>(x).Run();
  if (!found) found = Search<Slopes>(x).Run();
  if (!found || !Agrees(*found, x, rewriter.inference().environment)) return;
  Op* last = found->ops.back();
  Builder b(rewriter, last);
  Value* result = nullptr;
  if (found->function != Unary::kNone) {
    result = b.Mapped(MapProgram::Of(found->function), {x});
  } else {
    Tensor slopes(DT_FLOAT, found->slopes.size() == 1 ? TensorShape() : TensorShape({std::ssize(found->slopes)}));
    std::ranges::copy(found->slopes, slopes.base<float>());
    result = b.Mapped(Binary::kLeakyRelu, x, rewriter.Constant(slopes));
  }
  Rewriter::Credit(result->producer, found->ops);
  rewriter.Forward(last, result);
}

}  // namespace

void FindActivations(Rewriter& rewriter) {
  // By index, since the results are values too, and may be the inputs of further activations.
  std::pmr::deque<Value>& values = rewriter.program().values();
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i].is_constant()) Find(rewriter, &values[i]);
  }
}

}  // namespace runnel::ir
