#include "runtime/object_signatures.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/error.h"
#include "graph/make_function.h"
#include "runnel/graph.h"
#include "runtime/captured_variables.h"
#include "runtime/graph_variables.h"
#include "runtime/run_metadata.h"

namespace runnel {
namespace {

using Slot = BoundSignature::Slot;
using Children = google::protobuf::RepeatedPtrField<TrackableObjectGraph::TrackableObject::ObjectReference>;

auto FindChild(Children& children, const std::string& name) {
  return std::ranges::find_if(children, [&](const auto& child) { return child.local_name() == name; });
}

void SetChild(Children& children, const std::string& name, int object) {
  const auto found = FindChild(children, name);
  auto& child = found != children.end() ? *found : *children.Add();
  child.set_local_name(name);
  child.set_node_id(object);
}

// Python flattens a dictionary in the order of its keys.
std::vector<Slot> Sorted(std::vector<Slot> slots) {
  std::ranges::sort(slots, {}, &Slot::key);
  return slots;
}

void DescribeAsDictionary(const google::protobuf::Map<std::string, TensorInfo>& tensors, StructuredValue& value) {
  auto& fields = *value.mutable_dict_value()->mutable_fields();
  for (const auto& [key, info] : tensors) {
    TensorSpecProto& spec = *fields[key].mutable_tensor_spec_value();
    spec.set_name(key);
    spec.set_dtype(info.dtype());
    *spec.mutable_shape() = info.tensor_shape();
  }
}

class SignatureAdder {
 public:
  SignatureAdder(const Graph& graph, std::vector<SavedState>& states, MetaGraphDef& def, TrackableObjectGraph& stored)
      : graph_(graph), def_(def), objects_(*def.mutable_object_graph_def()), stored_(stored) {
    for (const Edge* edge : graph.edges()) {
      const int object = CapturedObject(objects_, *edge);
      if (object >= 0) captures_[{edge->src(), edge->src_output()}] = object;
    }
    std::map<std::string_view, int> by_key;
    for (int object = 0; object < stored.nodes_size(); ++object) by_key.emplace(KeyOfObject(stored, object), object);
    for (SavedState& state : states) {
      if (!NamesVariable(*state.node) || state.node->IsVariable() || !state.slice.empty()) continue;
      if (const auto found = by_key.find(state.keys[0]); found != by_key.end())
        captures_.insert({{state.node, 0}, found->second});
      variables_[state.node] = &state;
    }
  }

  void Add(const BoundSignature& signature) {
    FunctionSpecification spec{.name = UnusedFunctionName()};
    SavedConcreteFunction concrete;
    SavedBareConcreteFunction bare;
    std::vector<Endpoint> inputs;
    std::vector<Endpoint> outputs;
    for (const Slot& input : Sorted(signature.inputs)) {
      inputs.push_back(input.endpoint);
      bare.add_argument_keywords(input.key);
    }
    for (const Slot& output : Sorted(signature.outputs)) outputs.push_back(output.endpoint);
    for (const auto& [tensor, object] : CapturesOf(inputs, outputs)) {
      inputs.push_back({tensor.first, tensor.second});
      concrete.add_bound_inputs(object);
    }
    spec.body = NodesNeededBy(graph_, {inputs, outputs});
    for (const Node* node : spec.body) {
      const bool makes_state = node->num_inputs() == 0 && node->output_type(0) == DT_RESOURCE;
      Require(!makes_state && !node->IsControlFlow(), "a function cannot hold '{}' ({})", node->name(),
              node->type_string());
    }
    for (const auto& [node, index] : inputs) spec.inputs.emplace_back(graph_.FindNodeId(node->id()), index);
    for (const auto& [node, index] : outputs) spec.outputs.emplace_back(graph_.FindNodeId(node->id()), index);
    *def_.mutable_graph_def()->mutable_library()->add_function() = MakeFunction(spec);

    const SignatureDef& described = def_.signature_def().at(signature.name);
    TupleValue& arguments = *concrete.mutable_canonicalized_input_signature()->mutable_tuple_value();
    arguments.add_values()->mutable_tuple_value();
    DescribeAsDictionary(described.inputs(), *arguments.add_values());
    DescribeAsDictionary(described.outputs(), *concrete.mutable_output_signature());
    (*objects_.mutable_concrete_functions())[spec.name] = std::move(concrete);
    bare.set_concrete_function_name(spec.name);
    bare.set_allowed_positional_arguments(signature.inputs.size() == 1 ? 1 : 0);
    Children& all = SignatureMap();
    SetChild(all, signature.name, objects_.nodes_size());
    *objects_.add_nodes()->mutable_bare_concrete_function() = std::move(bare);
  }

 private:
  using Captures = std::map<std::pair<const Node*, int>, int>;

  std::string UnusedFunctionName() const {
    for (int i = objects_.nodes_size();; ++i) {
      std::string name = Format("signature_{}", i);
      if (!graph_.flib_def().Contains(name) && objects_.concrete_functions().count(name) == 0) return name;
    }
  }

  // The tensors on the way to `outputs` that stand for objects, in the order of their nodes.
  std::vector<Captures::value_type> CapturesOf(Span<const Endpoint> inputs, Span<const Endpoint> outputs) {
    std::vector<Endpoint> given(inputs.begin(), inputs.end());
    for (const auto& [tensor, object] : captures_) given.push_back({tensor.first, tensor.second});
    for (const Node* node : NodesNeededBy(graph_, {given, outputs})) {
      if (variables_.contains(node) && !captures_.contains({node, 0}))
        captures_[{node, 0}] = AddVariable(*variables_[node]);
    }
    std::vector<Captures::value_type> used;
    for (const Node* node : NodesNeededBy(graph_, {inputs, outputs})) {
      for (auto at = captures_.lower_bound({node, 0}); at != captures_.end() && at->first.first == node; ++at)
        used.push_back(*at);
    }
    return used;
  }

  int AddVariable(SavedState& state) {
    const int object = objects_.nodes_size();
    SavedVariable& variable = *objects_.add_nodes()->mutable_variable();
    variable.set_name(state.node->name());
    variable.set_dtype(state.values[0].dtype());
    variable.set_trainable(DataTypeIsFloating(variable.dtype()));
    *variable.mutable_shape() = state.node->def().attr().at("shape").shape();

    std::string name = state.node->name();
    Children& attributes = *objects_.mutable_nodes(0)->mutable_children();
    while (FindChild(attributes, name) != attributes.end()) name += '_';
    SetChild(attributes, name, object);
    while (stored_.nodes_size() <= object) stored_.add_nodes();
    SetChild(*stored_.mutable_nodes(0)->mutable_children(), name, object);
    auto& value = *stored_.mutable_nodes(object)->add_attributes();
    value.set_name(kVariableAttribute);
    value.set_full_name(state.node->name());
    value.set_checkpoint_key(state.keys[0] += Format("/.ATTRIBUTES/{}", kVariableAttribute));
    return object;
  }

  Children& SignatureMap() {
    Children& attributes = *objects_.mutable_nodes(0)->mutable_children();
    const auto found = FindChild(attributes, "signatures");
    Require(found != attributes.end() && found->node_id() >= 0 && found->node_id() < objects_.nodes_size(),
            "the object graph has no place for signatures");
    return *objects_.mutable_nodes(found->node_id())->mutable_children();
  }

  const Graph& graph_;
  MetaGraphDef& def_;
  SavedObjectGraph& objects_;
  TrackableObjectGraph& stored_;
  Captures captures_;
  std::map<const Node*, SavedState*> variables_;
};

}  // namespace

void AddSignatureObjects(const Graph& graph, Span<const BoundSignature> signatures, std::vector<SavedState>& states,
                         MetaGraphDef& def, TrackableObjectGraph& stored) {
  if (signatures.empty() || def.object_graph_def().nodes().empty()) return;
  SignatureAdder adder(graph, states, def, stored);
  for (const BoundSignature& signature : signatures) adder.Add(signature);
}

}  // namespace runnel
