#pragma once

// What the dense and sparse, reference and resource forms of an optimiser share. Each optimiser is only a formula.

#include <cstdint>
#include <string_view>
#include <tuple>

#include "ops/op.h"

namespace runnel {

// Adjacent elements of a variable, of its slots and of the gradient.
template <class T>
struct Stretch {
  static constexpr int kMaxSlots = 3;
  static constexpr int kMaxScalars = 6;

  T* var = nullptr;
  T* slots[kMaxSlots] = {};
  const T* grad = nullptr;
  int64_t count = 0;
  // The op's scalar inputs in order, followed by zeros.
  T scalars[kMaxScalars] = {};
  // The op's one boolean attribute beside use_locking: use_nesterov, update_slots or multiply_linear_by_lr.
  bool option = false;
  bool sparse = false;
};

template <class T>
using Formula = void (*)(const Stretch<T>&);

struct Optimizer {
  // A letter an input. v: a variable. g: the gradient. i: its row indices, which dense forms leave out. The others are
  // scalars: s any, p positive, n not negative, m not positive.
  std::string_view inputs;
  // Null for the types that it does not take.
  std::tuple<Formula<float>, Formula<double>, Formula<complex64>, Formula<complex128>> formulas;
};

// Whether the gradient covers the whole variable, or the rows that come with it.
enum class GradientForm : uint8_t { kDense, kSparse };

void OptimizerShape(ShapeContext& c, const Optimizer& optimizer, GradientForm form);
Kernel PrepareOptimizer(KernelContext& k, const Optimizer& optimizer, GradientForm form);

template <const Optimizer& kOptimizer, GradientForm kForm = GradientForm::kDense>
constexpr OpRecord OptimizerOp(std::string_view name) {
  return {.name = name,
          .shape = [](ShapeContext& c) { OptimizerShape(c, kOptimizer, kForm); },
          .prepare = [](KernelContext& k) { return PrepareOptimizer(k, kOptimizer, kForm); },
          .flags = kUpdatesInPlace};
}

}  // namespace runnel
