#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "runnel/span.h"
#include "runnel/tensor.h"

namespace runnel {

// A step of a plan that has just run. All of it is borrowed for the length of the call.
struct StepReport {
  int index;  // The same for each execution of a step in a loop.
  std::string_view op;
  std::string_view node;
  Span<const std::string> fused_nodes;  // The other nodes whose work this step does.
  Span<const Tensor* const> inputs;     // Types and shapes only: the elements may be gone.
  Span<const Tensor* const> outputs;
  Span<const int> producers;  // For each input, the index of the step that gave it, or -1.
  double flops;               // For matrix products and convolutions, counted as if direct; otherwise 0.
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
};

// Watches a run, on the thread that called it. Loops and branches report their inner steps.
class RunObserver {
 public:
  virtual ~RunObserver() = default;
  virtual void StepEnded(const StepReport& step) = 0;
};

}  // namespace runnel
