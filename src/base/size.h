#pragma once

// A size that may not be known until a request arrives: a polynomial with whole coefficients in symbols, and in
// quotients of such polynomials by constants. Symbols stand for dimensions, so none is negative.
//
// The form is canonical enough that what networks compute in two ways compares equal, such as (h - 1) / 2 + 1 and
// (h + 1) / 2. Sizes that compare unequal may still have the same value.

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace runnel {

// Immutable, and cheap to copy.
class Size {
 public:
  Size(int64_t constant = 0) : constant_(constant) {}
  static Size Symbol(int id);

  bool is_constant() const { return terms_ == nullptr; }
  // The constant term.
  int64_t constant() const { return constant_; }
  int64_t term_count() const;
  std::optional<int> AsSymbol() const;
  // Whether its form shows that.
  bool IsNeverNegative() const;
  // Whether it has few and small terms, so that arithmetic on it stays cheap and does not overflow.
  bool IsSimple() const;
  bool AllSymbols(FunctionRef<bool(int)> holds) const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend Size operator*(const Size& a, const Size& b);
  // Rounds down. `divisor` must be positive.
  Size FloorDiv(int64_t divisor) const;
  // The size that gives this one when multiplied by `divisor`, if there is one.
  std::optional<Size> ExactDiv(const Size& divisor) const;

  int64_t Evaluate(FunctionRef<int64_t(int)> value_of) const;
  Size Substitute(FunctionRef<Size(int)> size_of) const;
  std::string ToString() const;

  // An arbitrary order, in which constants come first.
  friend std::strong_ordering operator<=>(const Size& a, const Size& b);
  friend bool operator==(const Size& a, const Size& b) {
    return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || std::is_eq(a <=> b));
  }

 private:
  struct Factor;
  struct Term;
  using Terms = std::vector<Term>;

  // Sorts and collects the terms, of which some may be constant.
  static Size Of(Terms terms);
  Terms AllTerms() const;

  int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

// The dimensions of a tensor.
using Extents = std::vector<Size>;

Size ProductOf(const Extents& sizes);
std::string ToString(const Extents& sizes);

}  // namespace runnel
