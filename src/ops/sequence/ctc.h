#pragma once

// Connectionist temporal classification (Graves et al., 2006). Its ops take logits of shape [time, batch, classes] as
// input 0, and the number of steps of each sequence.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/op.h"

namespace runnel {

inline constexpr double kLogZero = -std::numeric_limits<double>::infinity();

// log(exp(a) + exp(b)).
inline double LogAdd(double a, double b) {
  if (a == kLogZero || b == kLogZero) return std::max(a, b);
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// The shape of the logits, with the batch size of input `lengths` merged in.
Shape LogitsShape(const ShapeContext& c, int lengths);

// Checked inputs, of either floating type.
class CtcLogits {
 public:
  CtcLogits(const Tensor& logits, const Tensor& lengths, StatusCode if_too_long = StatusCode::kFailedPrecondition);

  int64_t batch() const { return logits_.dim_size(1); }
  int64_t classes() const { return logits_.dim_size(2); }
  int64_t length(int64_t sequence) const { return lengths_[sequence]; }
  // Where one step of one sequence starts, in elements.
  int64_t Offset(int64_t sequence, int64_t step) const { return (step * batch() + sequence) * classes(); }
  // These write classes() numbers.
  void Read(int64_t sequence, int64_t step, double* logits) const;
  void ReadLogSoftmax(int64_t sequence, int64_t step, double* log_probabilities) const;
  // Calls `body` for every sequence, on the pool, given the cycles that it spends on each logit.
  void ForEachSequence(ThreadPool& pool, int64_t cost, FunctionRef<void(int64_t sequence)> body) const;

 private:
  const Tensor& logits_;
  Span<const int32_t> lengths_;
};

}  // namespace runnel
