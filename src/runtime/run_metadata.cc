#include "runtime/run_metadata.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "runnel/graph.h"
#include "runtime/devices.h"

namespace runnel {

std::vector<const Node*> NodesNeededBy(const Graph& graph, const RunSpec& spec) {
  std::set<std::pair<const Node*, int>> fed;
  for (const auto& [node, index] : spec.feeds) {
    fed.emplace(node, index);
    // Waiting for a placeholder is waiting for its feed.
    if (node->type_string() == "Placeholder" || node->type_string() == "PlaceholderV2") fed.emplace(node, kControlSlot);
  }
  std::vector<const Node*> nodes;
  std::vector<bool> seen(graph.num_node_ids());
  const auto need = [&](const Node* node, int index) {
    if (!node->IsOp() || seen[node->id()] || fed.contains({node, index})) return;
    seen[node->id()] = true;
    nodes.push_back(node);
  };
  for (const auto& [node, index] : spec.fetches) need(node, index);
  for (const Node* node : spec.targets) need(node, kControlSlot);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Edge* edge : nodes[i]->in_edges()) need(edge->src(), edge->src_output());
  }
  std::sort(nodes.begin(), nodes.end(), [](const Node* a, const Node* b) { return a->id() < b->id(); });
  return nodes;
}

void AddPartitionGraphs(const Graph& graph, Span<const Node* const> nodes, Span<const int> devices,
                        RunMetadata& metadata) {
  std::map<int, GraphDef> partitions;
  for (const Node* node : nodes) {
    NodeDef& def = *partitions[devices[node->id()]].add_node() = node->def();
    def.set_device(DeviceName(devices[node->id()]));
  }
  for (auto& [device, partition] : partitions) {
    *partition.mutable_versions() = graph.versions();
    *metadata.add_partition_graphs() = std::move(partition);
  }
}

StepStatsCollector::StepStatsCollector(StepStats& stats)
    : stats_(*stats.add_dev_stats()),
      to_calendar_(std::chrono::system_clock::now().time_since_epoch() -
                   std::chrono::steady_clock::now().time_since_epoch()) {
  stats_.set_device(DeviceName(0));
}

void StepStatsCollector::StepEnded(const StepReport& step) {
  const int64_t start = std::chrono::nanoseconds(step.start.time_since_epoch() + to_calendar_).count();
  const int64_t duration = std::chrono::nanoseconds(step.end - step.start).count();
  NodeExecStats& node = *stats_.add_node_stats();
  node.set_node_name(std::string(step.node));
  node.set_timeline_label(Format("{} = {}()", step.node, step.op));
  node.set_scheduled_nanos(start);
  node.set_scheduled_micros(start / 1000);
  node.set_all_start_nanos(start);
  node.set_all_start_micros(start / 1000);
  node.set_op_end_rel_nanos(duration);
  node.set_op_end_rel_micros(duration / 1000);
  node.set_all_end_rel_nanos(duration);
  node.set_all_end_rel_micros(duration / 1000);
}

}  // namespace runnel
