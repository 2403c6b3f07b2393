#pragma once

// Sums of whole tensors, for state that accumulates: variables, gradient lists and arrays, accumulators.

#include "base/thread_pool.h"
#include "runnel/tensor.h"

namespace runnel {

// to += from and to -= from, for numbers of any type. Differing types or shapes are INVALID_ARGUMENT.
void AddInto(Tensor& to, const Tensor& from, ThreadPool& pool);
void SubtractFrom(Tensor& to, const Tensor& from, ThreadPool& pool);

// As AddN and ZerosLike, so these also take variants.
Tensor SumOfValues(const Tensor& a, const Tensor& b);
Tensor ZerosLikeValue(const Tensor& tensor);

}  // namespace runnel
