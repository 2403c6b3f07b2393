#pragma once

// _Recurrence: whole loops whose iterations are products with constant weights and elementwise steps, on matrices of
// floats with one row for each sequence of the batch.

#include <cstdint>
#include <vector>

#include "ops/core/core_ops.h"

namespace runnel {

struct RecurrencePlan {
  // Where columns of a matrix lie on each iteration. Offsets and strides count elements.
  struct Place {
    enum class Kind : uint8_t {
      kInput,    // In input `index`.
      kItem,     // In item first_item + item_step * iteration of input `index`.
      kResult,   // In result `index` of this iteration.
      kState,    // In result `index` of the iteration before, or in input `initial` on the first.
      kProduct,  // Slice `offset` of product `index` of the phase.
    };
    Kind kind = Kind::kInput;
    int index = 0;
    int initial = 0;
    int64_t offset = 0;
    int64_t row_stride = 0;
    int64_t first_item = 0;
    int64_t item_step = 0;
    bool repeats = false;  // One column stands for all.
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
    std::vector<Place> operands;
    MapProgram program;
    std::vector<int> results;  // One for each output of the program.
  };

  struct Output {
    bool operator==(const Output&) const = default;

    int result;
    bool is_stacked;  // Of all the iterations, rather than the last.
    // The input that stands for the last if there is none. Without one, zeros do.
    int initial = -1;
  };

  // The floats of weights that an iteration reads.
  int64_t WeightCount() const;

  // The indices of inputs and outputs count from these. Input 0 has the numbers of iterations and of rows, as int64.
  int first_input = 0;
  int first_output = 0;
  std::vector<Phase> phases;
  std::vector<int64_t> widths;  // Of each result: a matrix that every iteration computes.
  std::vector<Output> outputs;
};

struct RecurrenceOp {
  std::vector<RecurrencePlan> plans;  // Independent of each other, as the two directions of a layer are.
};
extern const OpRecord kRecurrenceRecord;

}  // namespace runnel
