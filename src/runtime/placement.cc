#include "runtime/placement.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "base/error.h"
#include "runnel/graph.h"
#include "runtime/devices.h"

namespace runnel {
namespace {

const std::string& RequestOf(const Node& node) {
  return node.has_assigned_device_name() ? node.assigned_device_name() : node.requested_device();
}

int CheckRequest(const Node& node, int devices, bool soft) {
  try {
    return ChooseDevice(RequestOf(node), devices, soft);
  } catch (...) {
    RethrowWithContext(Format("Cannot assign a device for operation {}", node.name()));
  }
}

// Nodes that must share a device, with all that they ask of it.
class Groups {
 public:
  Groups(int ids, bool soft) : parents_(ids), soft_(soft) { std::iota(parents_.begin(), parents_.end(), 0); }

  int Root(const Node& node) {
    int id = node.id();
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }
  DeviceSpec& Spec(const Node& node) { return specs_[Root(node)]; }

  // If their requests disagree, that of `leader` stands and the result is false.
  bool Join(const Node& leader, const Node& follower, bool may_soften) {
    const bool agree = Spec(leader).Merge(Spec(follower), soft_ && may_soften);
    const int root = Root(leader);
    parents_[Root(follower)] = root;
    return agree;
  }

 private:
  std::vector<int> parents_;
  std::unordered_map<int, DeviceSpec> specs_;
  bool soft_;
};

void JoinColocated(Span<const Node* const> nodes, Groups& groups) {
  std::unordered_map<std::string_view, const Node*> by_name;
  for (const Node* node : nodes) by_name.emplace(node->name(), node);
  for (const Node* node : nodes) {
    const AttrValue* names = node->attrs().Find(kColocationAttrName);
    if (names == nullptr) continue;
    for (std::string_view name : names->list().s()) {
      if (!name.starts_with(kColocationGroupPrefix)) continue;
      name.remove_prefix(std::string_view(kColocationGroupPrefix).size());
      // A group whose namesake is gone still holds together.
      const Node& anchor = *by_name.emplace(name, node).first->second;
      const std::string wanted = groups.Spec(*node).ToString();
      if (groups.Join(anchor, *node, true)) continue;
      Reject("Cannot colocate nodes '{}' and '{}': one must be on '{}' and the other on '{}'", anchor.name(),
             node->name(), groups.Spec(anchor).ToString(), wanted);
    }
  }
}

void JoinStateWithItsUsers(Span<const Node* const> nodes, Groups& groups) {
  for (const Node* node : nodes) {
    if (node->IsFunctionCall()) continue;
    for (const Edge* edge : node->in_edges()) {
      const DataType type = node->input_type(edge->dst_input());
      if (IsRefType(type) || type == DT_RESOURCE) groups.Join(*edge->src(), *node, false);
    }
  }
}

bool IsGenerator(const Node& node) {
  return node.num_inputs() == 0 && node.num_outputs() == 1 && !IsRefType(node.output_type(0));
}

}  // namespace

bool CheckRequestedDevices(const Graph& graph, int from_id, int devices, bool soft) {
  bool beyond_first = false;
  std::string_view checked;
  for (int id = from_id; id < graph.num_node_ids(); ++id) {
    const Node* node = graph.FindNodeId(id);
    if (node == nullptr || RequestOf(*node).empty() || RequestOf(*node) == checked) continue;
    beyond_first = CheckRequest(*node, devices, soft) > 0 || beyond_first;
    checked = RequestOf(*node);
  }
  return beyond_first;
}

std::vector<int> PlaceNodes(const Graph& graph, Span<const Node* const> nodes, int devices, bool soft) {
  Groups groups(graph.num_node_ids(), soft);
  for (const Node* node : nodes) {
    if (RequestOf(*node).empty()) continue;
    CheckRequest(*node, devices, soft);
    groups.Spec(*node) = DeviceSpec::Parse(RequestOf(*node));
  }
  JoinColocated(nodes, groups);
  JoinStateWithItsUsers(nodes, groups);

  // A group that names no device goes beside a neighbour of its first node, or else on the first device.
  std::vector<int> of_group(graph.num_node_ids(), -1);
  std::vector<int> placed(graph.num_node_ids(), -1);
  const auto place = [&](const Node& node, int preferred) {
    int& device = of_group[groups.Root(node)];
    if (device < 0) device = groups.Spec(node).id ? groups.Spec(node).Choose(devices, true) : preferred;
    placed[node.id()] = device = std::max(device, 0);
  };
  for (const Node* node : nodes) {
    const Edge* measured = node->IsMetadata() ? node->FindInputEdge(0) : nullptr;
    if (!IsGenerator(*node)) place(*node, measured != nullptr ? placed[measured->src()->id()] : 0);
  }
  for (const Node* node : nodes) {
    if (!IsGenerator(*node)) continue;
    int common = -1;
    for (const Node* consumer : node->out_nodes()) {
      const int device = placed[consumer->id()];
      if (device >= 0) common = common < 0 || common == device ? device : 0;
    }
    place(*node, common);
  }
  return placed;
}

}  // namespace runnel
