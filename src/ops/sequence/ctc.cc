#include "ops/sequence/ctc.h"

namespace runnel {

Shape LogitsShape(const ShapeContext& c, int lengths) {
  Shape shape = c.input(0, 3);
  Require(shape[2] != 0, "there must be at least one class");
  shape.set_dim(1, MergeDims(shape[1], c.input(lengths, 1)[0]));
  return shape;
}

CtcLogits::CtcLogits(const Tensor& logits, const Tensor& lengths, StatusCode if_too_long)
    : logits_(logits), lengths_(lengths.values<int32_t>()) {
  Require(logits.dim_size(0) > 0, "there must be at least one time step");
  for (const int32_t length : lengths_) {
    Require(length >= 0, "a sequence length must not be negative, but one is {}", length);
    if (length > logits.dim_size(0)) {
      Fail(if_too_long, "a sequence length of {} exceeds the {} time steps", length, logits.dim_size(0));
    }
  }
}

void CtcLogits::Read(int64_t sequence, int64_t step, double* logits) const {
  Dispatch(kFloatTypes, logits_.dtype(),
           [&]<class T>() { std::copy_n(logits_.base<T>() + Offset(sequence, step), classes(), logits); });
}

void CtcLogits::ReadLogSoftmax(int64_t sequence, int64_t step, double* log_probabilities) const {
  Read(sequence, step, log_probabilities);
  const Span<double> row(log_probabilities, classes());
  const double largest = *std::max_element(row.begin(), row.end());
  double sum = 0;
  for (const double logit : row) sum += std::exp(logit - largest);
  const double offset = largest + std::log(sum);
  for (double& logit : row) logit -= offset;
}

void CtcLogits::ForEachSequence(ThreadPool& pool, int64_t cost, FunctionRef<void(int64_t sequence)> body) const {
  pool.For(batch(), logits_.dim_size(0) * classes() * cost, [&](int64_t begin, int64_t end) {
    for (int64_t sequence = begin; sequence < end; ++sequence) body(sequence);
  });
}

}  // namespace runnel
