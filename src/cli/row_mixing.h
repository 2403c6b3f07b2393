#pragma once

#include <functional>
#include <vector>

#include "runnel/model.h"
#include "runnel/tensor.h"

namespace runnel::cli {

// Whether the first size of each tensor is `rows`.
bool HasRows(const std::vector<Tensor>& tensors, int64_t rows);
std::vector<Tensor> RowOf(std::vector<Tensor> tensors, int64_t row);
// A new batch, from rows whose tensors agree in type and shape and have the first size 1.
std::vector<Tensor> JoinRows(const std::vector<const std::vector<Tensor>*>& rows);

// Watches for a model whose result for one row depends on the others of its batch, as when it scales by the largest
// value of its whole input. It runs a sample again alone: two rows of the first batch, and one of each later one. The
// first rows may be too alike to show it, so it also tries one of them beside a copy with half its values, if the
// model cannot loop on such a row or leave a trace of it.
class MixingWatch {
 public:
  using Tensors = std::vector<Tensor>;
  // The model, for the inputs that the batch has.
  using Run = std::function<Tensors(const Tensors& inputs)>;

  // Unless it `compares_values`, only the first batch is sampled, and only for its shapes.
  MixingWatch(const ModelSummary& model, bool compares_values);

  // All the tensors have the same rows, and there are several.
  bool Mixes(const Tensors& inputs, const Tensors& results, const Run& run);

 private:
  bool Differs(const Tensors& inputs, const Tensors& results, int64_t row, const Run& run);
  bool DiffersBesideItsHalf(const Tensors& inputs, const Run& run);

  const bool compares_values_;
  const bool makes_up_a_row_;
  int64_t batches_ = 0;
  // The model's results have been seen to change a little with the size of a batch, but not with its contents.
  bool rounds_coarsely_ = false;
};

}  // namespace runnel::cli
