#pragma once

// _Recurrence: a whole loop whose turns are products with constant weights and elementwise steps, on matrices of floats
// with one row for each sequence of the batch. Its Opaque attribute "plan" is a std::vector of RecurrencePlans, which
// are independent of each other, as the two directions of a layer are.

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/fused/fused.h"

namespace runnel {

inline constexpr std::string_view kRecurrence = "_Recurrence";

struct RecurrencePlan {
  // Where columns of a matrix lie on each turn. Offsets and strides count elements.
  struct Place {
    enum class Kind : uint8_t {
      kInput,    // In input `index`.
      kResult,   // In result `index` of this turn.
      kState,    // In result `index` of the turn before, or in input `initial` on the first.
      kProduct,  // Slice `offset` of product `index` of the phase.
    };
    Kind kind = Kind::kInput;
    int index = 0;
    int initial = 0;
    int64_t offset = 0;
    int64_t row_stride = 0;
    int64_t turn_stride = 0;  // For an input.
    bool repeats = false;     // One column stands for all.
  };

  // left times weights[first_row : first_row + depth, column : column + the phase's width], for each of `columns`.
  struct Product {
    Place left;
    int64_t depth = 0;
    int weights = 0;  // A constant input.
    int64_t first_row = 0;
    std::vector<int64_t> columns;
  };

  // Work whose columns are independent, so that threads can share it. It reads only the results of earlier phases.
  struct Phase {
    int64_t width = 0;
    std::vector<Product> products;
    std::vector<Place> operands;  // They stand for the views of `steps`.
    ElementwisePlan steps;
    std::vector<int> results;  // One for each output of `steps`.
  };

  // A matrix that every turn computes.
  struct Result {
    int64_t width = 0;
    int all_output = -1;   // The output, if any, that stacks it for all the turns.
    int last_output = -1;  // The one that has it for the last.
  };

  // The indices of inputs and outputs count from these.
  int first_input = 0;
  int first_output = 0;
  int64_t turns = 0;  // At least one.
  int64_t rows = 0;
  std::vector<Phase> phases;
  std::vector<Result> results;
};

}  // namespace runnel
