#include <algorithm>
#include <set>
#include <unordered_set>

#include "api/cc/model/node_defs.h"
#include "api/cc/model/summary.h"
#include "base/error.h"
#include "runnel/op_registry.h"
#include "runnel/tensor_id.h"

namespace runnel {
namespace {

void SortByName(std::vector<TensorSpec>& specs) {
  std::sort(specs.begin(), specs.end(), [](const TensorSpec& a, const TensorSpec& b) { return a.name < b.name; });
}

void AddSpecs(const std::string& name, const TensorInfo& info, std::vector<TensorSpec>& specs) {
  if (info.has_coo_sparse()) {
    specs.push_back({name + ".dense_shape", info.coo_sparse().dense_shape_tensor_name(), DT_INT64, {-1}});
    specs.push_back({name + ".indices", info.coo_sparse().indices_tensor_name(), DT_INT64, {-1, -1}});
    specs.push_back({name + ".values", info.coo_sparse().values_tensor_name(), info.dtype(), {-1}});
  } else if (info.has_composite_tensor()) {
    const auto& parts = info.composite_tensor().components();
    for (int i = 0; i < parts.size(); ++i) AddSpecs(Format("{}.{}", name, i), parts[i], specs);
  } else {
    const bool has_index = info.name().find(':') != std::string::npos;
    specs.push_back({name, info.name() + (has_index ? "" : ":0"), BaseType(info.dtype()),
                     info.has_tensor_shape() ? info.tensor_shape() : PartialTensorShape()});
  }
}

std::vector<TensorSpec> SpecsOf(const google::protobuf::Map<std::string, TensorInfo>& infos, TypedGraph& typed) {
  std::vector<TensorSpec> specs;
  for (const auto& [name, info] : infos) AddSpecs(name, info, specs);
  SortByName(specs);
  for (TensorSpec& spec : specs) {
    // Signatures that were written by hand may give only the name.
    if (spec.dtype == DT_INVALID) spec.dtype = typed.Describe(spec.tensor).dtype;
  }
  return specs;
}

// Whether the node belongs to training, saving or initialising rather than to computing results.
bool IsHousekeeping(const NodeDef& node) {
  for (std::string_view scopes = node.name(); scopes.find('/') != std::string_view::npos;
       scopes.remove_prefix(scopes.find('/') + 1)) {
    const std::string_view scope = scopes.substr(0, scopes.find_first_of("/_"));
    if (IsOneOf(scope, {"gradients", "save", "Initializer"})) return true;
  }
  const std::string& op = node.op();
  const OpDef* signature = OpRegistry::Global()->FindOpDef(op);
  if (signature != nullptr && signature->output_arg().empty()) return true;
  return op == "IteratorToStringHandle" || op.starts_with("Assign") || op.starts_with("Apply") ||
         op.starts_with("Restore") || op.starts_with("Scatter") != op.starts_with("ScatterNd") ||
         op.find("Summary") != std::string::npos;
}

// Where a training graph takes its data from a pipeline, a caller feeds it instead.
bool IsPipelineEnd(const NodeDef& node) {
  return node.op() == "IteratorGetNext" || node.op().starts_with("QueueDequeue");
}

std::vector<TensorSpec> InputsFor(const std::vector<TensorSpec>& outputs, const GraphDef& graph, const NodeIndex& index,
                                  TypedGraph& typed) {
  const auto is_piped = [&](const std::string& input) {
    const NodeDef* source = index.Find(input);
    return source != nullptr && !IsControlInput(input) && IsPipelineEnd(*source);
  };
  std::vector<TensorSpec> piped;
  for (const NodeDef& node : graph.node()) {
    for (const std::string& input : node.input()) {
      if (is_piped(input)) piped.push_back({.tensor = input});
    }
  }
  std::set<std::string> names;
  for (const NodeDef* node : index.Needed(outputs, piped)) {
    if (node->op().starts_with("Placeholder")) names.insert(node->name());
    for (const std::string& input : node->input()) {
      if (is_piped(input)) names.insert(ParseTensorName(input).ToString());
    }
  }
  std::vector<TensorSpec> inputs;
  for (const std::string& name : names) {
    inputs.push_back(typed.Describe(name));
    inputs.back().optional = index.Find(name)->op() == "PlaceholderWithDefault";
  }
  return inputs;
}

// The inputs, and the nodes whose values depend on them.
std::unordered_set<std::string_view> FedNodes(const GraphDef& graph) {
  std::unordered_map<std::string_view, std::vector<std::string_view>> consumers;
  std::vector<std::string_view> waiting;
  for (const NodeDef& node : graph.node()) {
    if (IsPipelineEnd(node) || (node.op().starts_with("Placeholder") && !IsHousekeeping(node)))
      waiting.push_back(node.name());
    for (const std::string& input : node.input()) {
      if (!IsControlInput(input)) consumers[NodeOfInput(input)].push_back(node.name());
    }
  }
  std::unordered_set<std::string_view> fed;
  while (!waiting.empty()) {
    const std::string_view node = waiting.back();
    waiting.pop_back();
    if (fed.insert(node).second) waiting.insert(waiting.end(), consumers[node].begin(), consumers[node].end());
  }
  return fed;
}

// The outputs are the nodes that depend on an input and that no result depends on.
ModelSignature GuessSignature(const GraphDef& graph, TypedGraph& typed) {
  std::unordered_set<std::string_view> used;
  std::vector<TensorSpec> all;
  for (const NodeDef& node : graph.node()) {
    if (IsHousekeeping(node)) continue;
    all.push_back({.tensor = node.name()});
    for (const std::string& input : node.input()) used.insert(NodeOfInput(input));
  }
  const NodeIndex index(graph.node());
  const std::unordered_set<std::string_view> fed = FedNodes(graph);

  ModelSignature signature;
  for (const TensorSpec& end : all) {
    const NodeDef& node = *index.Find(end.tensor);
    if (used.contains(node.name()) || (!fed.empty() && !fed.contains(node.name()))) continue;
    // Loops and branches leave loose ends, some of which never have a value.
    const NodeDef* source = node.op() == "Identity" && !node.input().empty() ? index.Find(node.input(0)) : &node;
    if (source == nullptr || source->op().ends_with("Switch") || node.op() == "Exit" ||
        node.op().starts_with("Placeholder"))
      continue;
    if (const TensorSpec output = typed.Describe(node.name());
        output.dtype != DT_RESOURCE && output.dtype != DT_VARIANT)
      signature.outputs.push_back(output);
  }
  signature.inputs = InputsFor(signature.outputs.empty() ? all : signature.outputs, graph, index, typed);
  SortByName(signature.outputs);
  return signature;
}

}  // namespace

std::vector<ModelSignature> SignaturesOf(const MetaGraphDef& meta, TypedGraph& typed) {
  std::vector<ModelSignature> signatures;
  for (const auto& [name, def] : meta.signature_def()) {
    if (name.starts_with("__saved_model_")) continue;
    signatures.push_back({name, def.method_name(), SpecsOf(def.inputs(), typed), SpecsOf(def.outputs(), typed)});
    for (TensorSpec& input : signatures.back().inputs) {
      const auto found = def.defaults().find(input.name);
      Tensor value;
      input.optional = found != def.defaults().end() && value.FromProto(found->second);
      if (input.optional) input.default_value = value;
    }
  }
  std::sort(signatures.begin(), signatures.end(),
            [](const ModelSignature& a, const ModelSignature& b) { return a.name < b.name; });
  if (signatures.empty()) signatures.push_back(GuessSignature(meta.graph_def(), typed));
  return signatures;
}

}  // namespace runnel
