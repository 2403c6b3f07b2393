#pragma once

// The equation of an Einsum, and what it says about shapes. Faults in either are INVALID_ARGUMENT.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ops/shape_context.h"

namespace runnel {

// A term has a character for each label, and kEllipsis for "...".
struct EinsumEquation {
  static constexpr char kEllipsis = '.';

  static EinsumEquation Parse(std::string_view text, int operands);
  std::string ToString() const;

  std::vector<std::string> inputs;
  std::string output;
};

// A label for each axis of each tensor. Axes under an ellipsis have negative labels, which count from its end.
struct EinsumLabels {
  // The ranks must be known.
  EinsumLabels(const EinsumEquation& equation, Span<const Shape> shapes);
  Shape ShapeOf(const Dims& labels) const;

  std::vector<Dims> inputs;
  Dims output;
  std::map<int64_t, int64_t> sizes;  // After broadcasting. Possibly unknown.
};

}  // namespace runnel
