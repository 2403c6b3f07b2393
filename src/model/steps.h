#pragma once

// A model as a list of steps, for drawing and profiling: either those of a run, or the nodes of its graph.

#include <chrono>
#include <unordered_map>
#include <vector>

#include "model/flat_graph.h"
#include "runnel/model.h"
#include "runtime/run_observer.h"

namespace runnel {

// Watches one run. Feeds and fetches are recognised by where their elements lie.
class StepRecorder final : public RunObserver {
 public:
  // Borrows `feeds`.
  explicit StepRecorder(Span<const Tensor* const> feeds) : feeds_(feeds) {}

  void StepEnded(const StepReport& report) override;
  std::vector<ModelStep> Finish(const std::vector<Tensor>& results);

 private:
  int FeedAt(const void* data) const;

  Span<const Tensor* const> feeds_;
  std::vector<ModelStep> steps_;
  std::unordered_map<const void*, size_t> writers_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// One step for each node, and then one for each output.
std::vector<ModelStep> StepsOf(FlatGraph& flat);

}  // namespace runnel
