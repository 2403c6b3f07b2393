#pragma once

// The one language for elementwise work on floats. Chains of ops, the epilogues of products, the steps around
// attention's softmax and the gates of recurrent cells are all programs in it.

#include <cstdint>
#include <string>
#include <vector>

#include "simd/elementwise.h"

namespace runnel {

// Where a step takes a value from.
struct Term {
  enum class Kind : uint8_t { kNone, kOperand, kStep, kNumber };

  static Term Operand(int index) { return {Kind::kOperand, index}; }
  static Term Step(int index) { return {Kind::kStep, index}; }
  static Term Number(float number) { return {Kind::kNumber, 0, number}; }

  bool is_operand() const { return kind == Kind::kOperand; }
  bool is_number() const { return kind == Kind::kNumber; }
  bool operator==(const Term&) const = default;

  Kind kind = Kind::kNone;
  int index = 0;
  float number = 0;
};

// unary(a), binary(a, b) or, with neither, mask ? a : b, where the mask is an operand of bools. Each step rounds.
struct MapStep {
  bool selects() const { return mask.kind != Term::Kind::kNone; }

  simd::Unary unary = simd::Unary::kNone;
  simd::Binary binary = simd::Binary::kNone;
  Term a;
  Term b;
  Term mask;
};

struct MapProgram {
  static constexpr int kMaxSteps = 64;
  static constexpr int kMaxOperands = 48;

  static MapProgram Of(simd::Unary function) { return {{{.unary = function, .a = Term::Operand(0)}}}; }
  static MapProgram Of(simd::Binary function, Term b = Term::Operand(1)) {
    return {{{.binary = function, .a = Term::Operand(0), .b = b}}};
  }

  Term Add(const MapStep& step) {
    steps.push_back(step);
    return last();
  }
  // What the steps so far give. In a linear program, where each step takes that, operand 0 is what they start from.
  Term last() const { return steps.empty() ? Term::Operand(0) : Term::Step(static_cast<int>(steps.size()) - 1); }
  // The function of a program that has only one, on its operands in order.
  simd::Unary only_unary() const;
  simd::Binary only_binary() const;
  std::string ToString() const;

  std::vector<MapStep> steps;
  // The distinct steps that are results. If there are none, the last step is the only one.
  std::vector<int> outputs;
};

}  // namespace runnel
