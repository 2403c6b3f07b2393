#include "runtime/captured_variables.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/proto_io.h"
#include "runnel/graph.h"
#include "runtime/graph_variables.h"

namespace runnel {
namespace {

// The edges that pass a variable without a value to a function.
std::vector<const Edge*> UnsetArguments(const Graph& graph, const ResourceManager& resources) {
  std::vector<const Edge*> unset;
  for (const Node* node : graph.op_nodes()) {
    if (!node->IsPartitionedCall()) continue;
    for (const Edge* edge : node->in_edges()) {
      const Node& source = *edge->src();
      if (!edge->IsControlEdge() && NamesVariable(source) && FindInitializedVariable(resources, source) == nullptr) {
        unset.push_back(edge);
      }
    }
  }
  return unset;
}

}  // namespace

// Captures come after the function's own arguments.
int CapturedObject(const SavedObjectGraph& objects, const Edge& argument) {
  const NameAttrList* callee = nullptr;
  if (argument.IsControlEdge() || !argument.dst()->IsPartitionedCall() ||
      !TryGetNodeAttr(argument.dst()->attrs(), "f", &callee))
    return -1;
  const auto function = objects.concrete_functions().find(callee->name());
  if (function == objects.concrete_functions().end()) return -1;
  const auto& captures = function->second.bound_inputs();
  const int position = argument.dst_input() - (argument.dst()->num_inputs() - captures.size());
  return position >= 0 ? captures[position] : -1;
}

std::string_view KeyOfObject(const TrackableObjectGraph& stored, int object) {
  if (object < 0 || object >= stored.nodes_size()) return "";
  for (const auto& attribute : stored.nodes(object).attributes()) {
    if (attribute.name() == kVariableAttribute) return attribute.checkpoint_key();
  }
  return "";
}

void BindCapturedVariables(std::string_view saved_objects, std::string_view stored_objects, const Graph& graph,
                           const CheckpointReader& checkpoint, Span<const RestoredVariable> restored,
                           ResourceManager& resources) {
  const std::vector<const Edge*> unset = UnsetArguments(graph, resources);
  if (unset.empty()) return;
  SavedObjectGraph objects;
  TrackableObjectGraph stored;
  if (!ParseBinaryProto(saved_objects, objects) || !ParseBinaryProto(stored_objects, stored)) {
    Fail(StatusCode::kDataLoss, "the object graph is damaged; export the model again");
  }

  std::unordered_map<std::string_view, const Node*> holders;
  for (const RestoredVariable& variable : restored) {
    if (variable.variable != nullptr && variable.slice.empty()) holders.emplace(variable.key, variable.variable);
  }
  for (const Edge* argument : unset) {
    const Node& node = *argument->src();
    const std::string_view key = KeyOfObject(stored, CapturedObject(objects, *argument));
    const auto entry = checkpoint.entries().find(key);
    if (entry == checkpoint.entries().end() || !VariableTakes(node, entry->second.dtype, entry->second.shape)) continue;
    if (const auto [holder, fresh] = holders.emplace(key, &node); fresh) {
      SetVariable(resources, node, checkpoint.Read(key));
    } else {
      AliasVariable(resources, node, FindInitializedVariable(resources, *holder->second));
    }
  }
}

}  // namespace runnel
