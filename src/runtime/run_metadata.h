#pragma once

// What a run reports when RunOptions ask for it.

#include <chrono>
#include <vector>

#include "runnel/proto/config.pb.h"
#include "runtime/graph_session.h"
#include "runtime/run_observer.h"

namespace runnel {

// The nodes that a run needs, in the order of their ids. It does not look behind what is fed.
std::vector<const Node*> NodesNeededBy(const Graph& graph, const RunSpec& spec);

// Adds a graph for each device that has any of `nodes`. `devices` goes by node id.
void AddPartitionGraphs(const Graph& graph, Span<const Node* const> nodes, Span<const int> devices,
                        RunMetadata& metadata);

// Records when each step ran.
class StepStatsCollector final : public RunObserver {
 public:
  explicit StepStatsCollector(StepStats& stats);
  void StepEnded(const StepReport& step) override;

 private:
  DeviceStepStats& stats_;
  // From the steps' clock to the calendar's.
  std::chrono::nanoseconds to_calendar_;
};

}  // namespace runnel
