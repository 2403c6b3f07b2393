#include "compiler/passes/activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include "ops/evaluate.h"
#include "simd/gemm.h"

namespace runnel::ir {
namespace {

using simd::Activation;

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

  static std::optional<Gated> Constant(const Value* value, const Shape& /*of_x*/) {
    const std::optional<float> number = value->shape.num_elements() == 1 ? UniformFloat(value) : std::nullopt;
    return number ? std::optional(Gated{{*number}}) : std::nullopt;
  }

  static std::optional<Gated> Apply(const Op& op, const std::vector<Gated>& in) {
    if (op.is("AddV2") || op.is("Add")) return Sum(in[0], in[1], 1);
    if (op.is("Sub")) return Sum(in[0], in[1], -1);
    if (op.is("Neg")) return Sum({}, in[0], -1);
    if (op.is("Mul")) return Product(in[0], in[1]);
    if (op.is("Square")) return Product(in[0], in[0]);
    if (op.is("RealDiv") && op.inputs[1]->is_constant()) return Product(in[0], {{1 / in[1].plain[0]}});
    if (op.is("Pow") && UniformFloat(op.inputs[1]) == 3.0F) {
      const std::optional<Gated> square = Product(in[0], in[0]);
      return square ? Product(*square, in[0]) : std::nullopt;
    }
    return in[0].gate == Activation::kNone ? Gate(op, in[0].plain) : std::nullopt;
  }

  std::optional<SpelledActivation> AsActivation() const {
    if (gate == Activation::kNone || !Near(plain, {}) || !Near(factor, {0, 1})) return std::nullopt;
    return SpelledActivation{gate};
  }

  Polynomial plain{};
  Polynomial factor{};
  Activation gate = Activation::kNone;

 private:
  static std::optional<Gated> Gate(const Op& op, const Polynomial& argument) {
    constexpr double kRootHalf = std::numbers::sqrt2 / 2;
    constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (op.is("Sigmoid") && Near(argument, {0, 1})) return Gated{{}, {1}, Activation::kSwish};
    if (op.is("Relu6") && Near(argument, {3, 1})) return Gated{{}, {6}, Activation::kHardSwish};
    if (op.is("Erf") && Near(argument, {0, kRootHalf})) return Gated{{-1}, {2}, Activation::kGelu};
    if (op.is("Erfc") && Near(argument, {0, -kRootHalf})) return Gated{{}, {2}, Activation::kGeluErfc};
    if (op.is("Tanh") && Near(argument, {0, kTanhScale, 0, 0.044715 * kTanhScale}))
      return Gated{{-1}, {2}, Activation::kGeluTanh};
    return std::nullopt;
  }

  static std::optional<Gated> Sum(Gated a, const Gated& b, double sign) {
    if (a.gate != Activation::kNone && b.gate != Activation::kNone && a.gate != b.gate) return std::nullopt;
    a.gate = std::max(a.gate, b.gate);
    for (size_t i = 0; i < a.plain.size(); ++i) {
      a.plain[i] += sign * b.plain[i];
      a.factor[i] += sign * b.factor[i];
    }
    return a;
  }

  static std::optional<Gated> Product(const Gated& a, const Gated& b) {
    if (b.gate != Activation::kNone) return a.gate == Activation::kNone ? Product(b, a) : std::nullopt;
    const std::optional<Polynomial> plain = Times(a.plain, b.plain);
    const std::optional<Polynomial> factor = Times(a.factor, b.plain);
    return plain && factor ? std::optional(Gated{*plain, *factor, a.gate}) : std::nullopt;
  }
};

// above * x for x > 0 and below * x otherwise or, if `constant`, just `above`. Each has one number or one a channel.
struct Slopes {
  using Numbers = std::vector<float>;

  static Slopes Input() { return {{1}, {1}}; }

  static std::optional<Slopes> Constant(const Value* value, const Shape& of_x) {
    const int64_t count = value->shape.num_elements();
    if (count != 1 && (count == 0 || count != value->shape[-1] || count != of_x[-1])) return std::nullopt;
    const Span<const float> numbers = value->constant->values<float>();
    return Slopes{{numbers.begin(), numbers.end()}, {numbers.begin(), numbers.end()}, true};
  }

  static std::optional<Slopes> Apply(const Op& op, const std::vector<Slopes>& in) {
    const auto larger = [](float a, float b) { return std::max(a, b); };
    const auto smaller = [](float a, float b) { return std::min(a, b); };
    const Slopes& a = in[0];
    if (op.is("Select") || op.is("SelectV2")) return Choose(a, in[1], in[2]);
    if (std::ranges::any_of(in, &Slopes::is_test)) return std::nullopt;
    if (op.is("Relu")) return Join(a, {{0}, {0}}, larger, smaller);
    if (op.is("Neg")) return Join({{0}, {0}}, a, std::minus(), std::minus());
    if (op.is("Abs")) return Join(a, Join({{0}, {0}}, a, std::minus(), std::minus()), larger, smaller);
    if (in.size() != 2) return std::nullopt;
    const Slopes& b = in[1];
    if (op.is("Mul"))
      return a.constant != b.constant ? std::optional(Join(a, b, std::multiplies(), std::multiplies())) : std::nullopt;
    if (!a.IsLinear() || !b.IsLinear()) return std::nullopt;
    if (op.is("AddV2") || op.is("Add")) return Join(a, b, std::plus(), std::plus());
    if (op.is("Sub")) return Join(a, b, std::minus(), std::minus());
    if (op.is("Greater") || op.is("GreaterEqual")) return Test(a, b);
    if (op.is("Less") || op.is("LessEqual")) return Test(b, a);
    if (op.is("Maximum")) return Join(a, b, larger, smaller);
    if (op.is("Minimum")) return Join(a, b, smaller, larger);
    return std::nullopt;
  }

  std::optional<SpelledActivation> AsActivation() const {
    if (is_test || std::ranges::count(above, 1.0F) != std::ssize(above)) return std::nullopt;
    return SpelledActivation{Activation::kPrelu, below};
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

  std::optional<SpelledActivation> Run() {
    constexpr size_t kMostOps = 12;
    while (ops_.size() < kMostOps && Grow()) {
      std::optional<SpelledActivation> found = forms_[values_.back()].AsActivation();
      if (!found ||
          !std::all_of(values_.begin(), values_.end() - 1, [&](const Value* value) { return StaysInside(*value); }))
        continue;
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

  std::optional<Form> FormOf(const Op& op) const {
    if (!op.is_pure() || op.outputs.size() != 1 || forms_.contains(op.output()) || op.region != x_->producer->region ||
        op.guard != x_->producer->guard)
      return std::nullopt;
    std::vector<Form> operands;
    for (const Value* input : op.inputs) {
      std::optional<Form> operand;
      if (forms_.contains(input)) {
        operand = forms_.at(input);
      } else if (input->is_constant() && input->type == DT_FLOAT && input->shape.rank() <= x_->shape.rank()) {
        operand = Form::Constant(input, x_->shape);
      }
      if (!operand) return std::nullopt;
      operands.push_back(std::move(*operand));
    }
    return Form::Apply(op, operands);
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
bool Agrees(const SpelledActivation& found, const Value* x, KernelEnvironment& environment) {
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
  simd::Finish(trials.base<float>(), columns, fused.data(), {columns}, std::ssize(kTrials), columns,
               {.slopes = found.slopes.data(), .activation = found.kind});
  const float tolerance = found.kind == Activation::kPrelu ? 0 : 1e-6F;
  for (int64_t i = 0; i < count; ++i) {
    const float input = kTrials[i / columns];
    const bool near = std::isfinite(input) && std::abs(fused[i] - wanted[i]) <= tolerance * std::abs(input);
    if (!near && fused[i] != wanted[i] && !(std::isnan(fused[i]) && std::isnan(wanted[i]))) return false;
  }
  return true;
}

}  // namespace

std::optional<SpelledActivation> FindSpelledActivation(const Value* x, KernelEnvironment& environment) {
  std::optional<SpelledActivation> found = Search<Gated>(x).Run();
  if (!found) found = Search<Slopes>(x).Run();
  return found && Agrees(*found, x, environment) ? found : std::nullopt;
}

}  // namespace runnel::ir
