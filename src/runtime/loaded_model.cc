#include "runtime/loaded_model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/assets.h"
#include "graph/tensor_proto.h"
#include "runnel/graph.h"
#include "runtime/configured_session.h"

namespace runnel {
namespace {

using Slot = BoundSignature::Slot;

std::string InitOpOf(const MetaGraphDef& def) {
  if (const auto signature = def.signature_def().find(kInitOpSignature); signature != def.signature_def().end()) {
    const auto output = signature->second.outputs().find(kInitOpSignature);
    if (output != signature->second.outputs().end()) return output->second.name();
  }
  for (const char* key : {kInitOpCollection, "legacy_init_op"}) {
    const auto collection = def.collection_def().find(key);
    if (collection == def.collection_def().end()) continue;
    const auto& names = collection->second.node_list().value();
    if (names.size() != 1) {
      Fail(StatusCode::kFailedPrecondition, "the collection '{}' must name one op, not {}", key, names.size());
    }
    return names[0];
  }
  return "";
}

void AddSlots(const std::string& key, const TensorInfo& info, const NodeFinder& nodes, std::vector<Slot>& slots) {
  if (info.has_coo_sparse()) {
    slots.push_back({key + ".indices", nodes.Find(info.coo_sparse().indices_tensor_name())});
    slots.push_back({key + ".values", nodes.Find(info.coo_sparse().values_tensor_name())});
    slots.push_back({key + ".dense_shape", nodes.Find(info.coo_sparse().dense_shape_tensor_name())});
  } else if (info.has_composite_tensor()) {
    const auto& parts = info.composite_tensor().components();
    for (int i = 0; i < parts.size(); ++i) AddSlots(Format("{}.{}", key, i), parts[i], nodes, slots);
  } else {
    slots.push_back({key, nodes.Find(info.name())});
  }
}

std::vector<Slot> SlotsOf(const google::protobuf::Map<std::string, TensorInfo>& tensors, const NodeFinder& nodes) {
  std::vector<Slot> slots;
  for (const auto& [key, info] : tensors) AddSlots(key, info, nodes, slots);
  std::ranges::sort(slots, {}, &Slot::key);
  return slots;
}

template <class Item>
std::string ListOf(const std::vector<Item>& items, std::string Item::* name) {
  std::string list;
  for (const Item& item : items) list += Format(list.empty() ? "'{}'" : ", '{}'", item.*name);
  return list.empty() ? "none" : list;
}

size_t IndexOf(const std::vector<Slot>& slots, std::string_view key, const char* role, std::string_view signature) {
  const auto found = std::ranges::find(slots, key, &Slot::key);
  if (found == slots.end()) {
    Reject("the signature '{}' has no {} '{}'; it has {}", signature, role, key, ListOf(slots, &Slot::key));
  }
  Require(found->endpoint.node != nullptr, "the {} '{}' of the signature '{}' names no tensor of the graph", role, key,
          signature);
  return found - slots.begin();
}

}  // namespace

NodeFinder::NodeFinder(const Graph& graph) : nodes_(graph.num_node_ids()) {
  for (const Node* node : graph.op_nodes()) nodes_.emplace(node->name(), node);
}

Endpoint NodeFinder::Find(std::string_view tensor) const {
  const TensorId id = ParseTensorName(tensor);
  const auto found = nodes_.find(id.node());
  return {found != nodes_.end() ? found->second : nullptr, id.index()};
}

Endpoint NodeFinder::Get(std::string_view tensor, std::string_view role) const {
  const Endpoint endpoint = Find(tensor);
  if (endpoint.node == nullptr) Fail(StatusCode::kNotFound, "{} names '{}', which is not in the graph", role, tensor);
  return endpoint;
}

void BoundSignature::Run(ConfiguredSession& session, Span<const std::string_view> input_keys,
                         Span<const Tensor* const> feeds, Span<const std::string_view> output_keys,
                         Span<Tensor* const> results, const std::atomic<bool>* cancelled) const {
  std::vector<const Tensor*> values(inputs.size());
  for (size_t i = 0; i < input_keys.size(); ++i) {
    const Tensor*& value = values[IndexOf(inputs, input_keys[i], "input", name)];
    Require(std::exchange(value, feeds[i]) == nullptr, "the input '{}' is given twice", input_keys[i]);
  }
  // An input that is left out is an error only if the outputs need it.
  std::vector<Endpoint> endpoints;
  endpoints.reserve(inputs.size() + output_keys.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (values[i] == nullptr && inputs[i].fallback) values[i] = &*inputs[i].fallback;
    if (values[i] != nullptr) endpoints.push_back(inputs[i].endpoint);
  }
  std::erase(values, nullptr);
  for (const std::string_view key : output_keys)
    endpoints.push_back(outputs[IndexOf(outputs, key, "output", name)].endpoint);
  const Span<const Endpoint> all(endpoints);
  try {
    session.Run({all.subspan(0, values.size()), all.subspan(values.size())}, values, results, nullptr, nullptr,
                cancelled);
  } catch (...) {
    RethrowWithContext(Format("in the signature '{}', whose inputs are {}", name, ListOf(inputs, &Slot::key)));
  }
}

LoadedModel::LoadedModel(MetaGraphDef meta_graph, std::string model_folder, const NodeFinder& nodes)
    : def(std::move(meta_graph)), folder(std::move(model_folder)), assets(AssetsOf(def)), init_op(InitOpOf(def)) {
  for (const auto& [name, signature] : def.signature_def()) {
    if (name.starts_with("__saved_model_")) continue;
    signatures.push_back({name, SlotsOf(signature.inputs(), nodes), SlotsOf(signature.outputs(), nodes)});
    for (Slot& input : signatures.back().inputs) {
      const auto fallback = signature.defaults().find(input.key);
      if (fallback != signature.defaults().end()) input.fallback = TensorFromProto(fallback->second);
    }
  }
  std::ranges::sort(signatures, {}, &BoundSignature::name);
}

const BoundSignature& LoadedModel::SignatureOf(const ConfiguredSession& session, std::string_view name) {
  if (session.model() == nullptr) {
    Fail(StatusCode::kFailedPrecondition, "the session has no signatures, since it was not loaded from a SavedModel");
  }
  const std::vector<BoundSignature>& all = session.model()->signatures;
  if (name.empty() && all.size() == 1) return all[0];
  if (name.empty()) name = "serving_default";
  const auto found = std::ranges::find(all, name, &BoundSignature::name);
  if (found == all.end()) {
    Fail(StatusCode::kNotFound, "the model has no signature '{}'; it has {}", name, ListOf(all, &BoundSignature::name));
  }
  return *found;
}

}  // namespace runnel
