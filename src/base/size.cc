#include "base/size.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace runnel {
namespace {

int64_t DivideDown(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

// A symbol or, with a divisor, a quotient whose numerator has only coefficients in [0, divisor).
struct Size::Factor {
  int64_t divisor = 0;
  int symbol = 0;
  Size numerator;

  std::strong_ordering operator<=>(const Factor&) const = default;
};

// Ordered by degree first, which multiplying by another term preserves. Long division relies on that.
struct Size::Term {
  std::strong_ordering Compare(const Term& other) const {
    return factors.size() != other.factors.size() ? factors.size() <=> other.factors.size() : factors <=> other.factors;
  }

  std::vector<Factor> factors;  // Sorted.
  int64_t coefficient;
};

Size Size::Symbol(int id) { return Of({{{{.symbol = id}}, 1}}); }

Size Size::Of(Terms terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return std::is_lt(a.Compare(b)); });
  Size size;
  Terms collected;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      size.constant_ += term.coefficient;
    } else if (!collected.empty() && collected.back().factors == term.factors) {
      collected.back().coefficient += term.coefficient;
    } else {
      collected.push_back(std::move(term));
    }
  }
  std::erase_if(collected, [](const Term& term) { return term.coefficient == 0; });
  if (!collected.empty()) size.terms_ = std::make_shared<const Terms>(std::move(collected));
  return size;
}

Size::Terms Size::AllTerms() const {
  Terms all;
  if (constant_ != 0) all.push_back({{}, constant_});
  if (terms_ != nullptr) all.insert(all.end(), terms_->begin(), terms_->end());
  return all;
}

int64_t Size::term_count() const { return (is_constant() ? 0 : std::ssize(*terms_)) + (constant_ != 0 ? 1 : 0); }

std::optional<int> Size::AsSymbol() const {
  if (is_constant() || term_count() != 1) return std::nullopt;
  const auto& [factors, coefficient] = terms_->front();
  return coefficient == 1 && factors.size() == 1 && factors[0].divisor == 0 ? std::optional(factors[0].symbol)
                                                                            : std::nullopt;
}

bool Size::IsNeverNegative() const {
  return constant_ >= 0 && (is_constant() || std::ranges::min(*terms_, {}, &Term::coefficient).coefficient > 0);
}

bool Size::IsSimple() const {
  // Enough for the pixels of a volume, each of whose sides a few strides have divided.
  constexpr int kMostParts = 64;
  constexpr int64_t kLargest = int64_t{1} << 31;
  int parts = 0;
  for (std::vector<const Size*> pending = {this}; !is_constant() && !pending.empty();) {
    const Size* size = pending.back();
    pending.pop_back();
    if (size->constant_ > kLargest || size->constant_ < -kLargest) return false;
    for (const auto& [factors, coefficient] : *size->terms_) {
      parts += static_cast<int>(factors.size());
      if (parts > kMostParts || coefficient > kLargest || coefficient < -kLargest) return false;
      for (const Factor& factor : factors) {
        if (factor.divisor > kLargest) return false;
        if (factor.divisor != 0) pending.push_back(&factor.numerator);
      }
    }
  }
  return true;
}

bool Size::AllSymbols(FunctionRef<bool(int)> holds) const {
  const auto of_factor = [&](const Factor& f) {
    return f.divisor != 0 ? f.numerator.AllSymbols(holds) : holds(f.symbol);
  };
  return is_constant() ||
         std::ranges::all_of(*terms_, [&](const Term& term) { return std::ranges::all_of(term.factors, of_factor); });
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_constant() || b.is_constant()) {
    Size sum = a.is_constant() ? b : a;
    sum.constant_ = a.constant_ + b.constant_;
    return sum;
  }
  Size::Terms terms = a.AllTerms();
  std::ranges::move(b.AllTerms(), std::back_inserter(terms));
  return Size::Of(std::move(terms));
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return a.constant_ * b.constant_;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Size::Terms terms;
  const Size::Terms right = b.AllTerms();
  for (const Size::Term& x : a.AllTerms()) {
    for (const Size::Term& y : right) {
      terms.push_back({{}, x.coefficient * y.coefficient});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors));
    }
  }
  return Size::Of(std::move(terms));
}

Size Size::FloorDiv(int64_t divisor) const {
  if (is_constant()) return DivideDown(constant_, divisor);
  Terms whole = AllTerms();
  Terms rest = whole;
  int64_t common = divisor;
  for (size_t i = 0; i < whole.size(); ++i) {
    whole[i].coefficient = DivideDown(whole[i].coefficient, divisor);
    rest[i].coefficient -= whole[i].coefficient * divisor;
    if (!rest[i].factors.empty()) common = std::gcd(common, rest[i].coefficient);
  }
  for (Term& term : rest) term.coefficient /= common;
  divisor /= common;
  const Size numerator = Of(std::move(rest));
  if (numerator.is_constant()) return Of(std::move(whole));
  // (a / b + c) / d = (a + b c) / (b d)
  if (const Term& only = numerator.terms_->front(); numerator.terms_->size() == 1 && only.coefficient == 1 &&
                                                    only.factors.size() == 1 && only.factors[0].divisor != 0) {
    const Factor& inner = only.factors[0];
    return Of(std::move(whole)) +
           (inner.numerator + inner.divisor * numerator.constant_).FloorDiv(CheckedMul(inner.divisor, divisor));
  }
  whole.push_back({{{.divisor = divisor, .numerator = numerator}}, 1});
  return Of(std::move(whole));
}

std::optional<Size> Size::ExactDiv(const Size& divisor) const {
  if (divisor == 0) return std::nullopt;
  if (divisor == -1) return *this * -1;
  if (is_constant() && divisor.is_constant())
    return constant_ % divisor.constant_ == 0 ? std::optional<Size>(constant_ / divisor.constant_) : std::nullopt;
  const Term leading = divisor.AllTerms().back();
  Size quotient;
  for (Size rest = *this; rest != 0;) {
    const Term top = rest.AllTerms().back();
    if (top.coefficient % leading.coefficient != 0 || !std::ranges::includes(top.factors, leading.factors))
      return std::nullopt;
    Term term = {{}, top.coefficient / leading.coefficient};
    std::ranges::set_difference(top.factors, leading.factors, std::back_inserter(term.factors));
    const Size part = Of({term});
    quotient = quotient + part;
    rest = rest - part * divisor;
    if (!quotient.IsSimple()) return std::nullopt;
  }
  return quotient;
}

int64_t Size::Evaluate(FunctionRef<int64_t(int)> value_of) const {
  int64_t sum = constant_;
  if (is_constant()) return sum;
  for (const Term& term : *terms_) {
    int64_t product = term.coefficient;
    for (const Factor& f : term.factors)
      product *= f.divisor != 0 ? DivideDown(f.numerator.Evaluate(value_of), f.divisor) : value_of(f.symbol);
    sum += product;
  }
  return sum;
}

Size Size::Substitute(FunctionRef<Size(int)> size_of) const {
  Size sum = constant_;
  if (is_constant()) return sum;
  for (const Term& term : *terms_) {
    Size product = term.coefficient;
    for (const Factor& f : term.factors)
      product = product * (f.divisor != 0 ? f.numerator.Substitute(size_of).FloorDiv(f.divisor) : size_of(f.symbol));
    sum = sum + product;
  }
  return sum;
}

std::string Size::ToString() const {
  if (is_constant()) return std::to_string(constant_);
  std::string text;
  const Terms terms = AllTerms();
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    text += term->coefficient < 0 ? "-" : text.empty() ? "" : "+";
    std::string product =
        std::abs(term->coefficient) != 1 || term->factors.empty() ? std::to_string(std::abs(term->coefficient)) : "";
    for (const Factor& f : term->factors) {
      product += product.empty() ? "" : "*";
      product += f.divisor != 0 ? Format("(({})/{})", f.numerator.ToString(), f.divisor) : Format("s{}", f.symbol);
    }
    text += product;
  }
  return text;
}

std::strong_ordering operator<=>(const Size& a, const Size& b) {
  if (a.is_constant() != b.is_constant()) return b.is_constant() <=> a.is_constant();
  if (a.terms_ != b.terms_) {
    const auto order = std::lexicographical_compare_three_way(
        a.terms_->rbegin(), a.terms_->rend(), b.terms_->rbegin(), b.terms_->rend(),
        [](const Size::Term& x, const Size::Term& y) {
          const std::strong_ordering by_factors = x.Compare(y);
          return std::is_neq(by_factors) ? by_factors : x.coefficient <=> y.coefficient;
        });
    if (std::is_neq(order)) return order;
  }
  return a.constant_ <=> b.constant_;
}

Size ProductOf(const Extents& sizes) { return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies()); }

std::string ToString(const Extents& sizes) {
  std::string text;
  for (const Size& size : sizes) text += (text.empty() ? "" : ",") + size.ToString();
  return "[" + text + "]";
}

}  // namespace runnel
