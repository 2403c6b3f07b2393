#include "runtime/saved_model_writer.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "formats/assets.h"
#include "formats/checkpoint.h"
#include "formats/files.h"
#include "formats/proto_io.h"
#include "formats/saved_model.h"
#include "formats/staged_model.h"
#include "graph/op_kinds.h"
#include "ops/lookup/table.h"
#include "ops/shape_refiner.h"
#include "runnel/graph.h"
#include "runtime/captured_variables.h"
#include "runtime/graph_variables.h"
#include "runtime/model_origin.h"
#include "runtime/object_signatures.h"
#include "runtime/run_metadata.h"
#include "runtime/saver_nodes.h"
#include "runtime/state_keys.h"

namespace runnel {
namespace {

using TensorInfos = google::protobuf::Map<std::string, TensorInfo>;

// Returns the tensors.
std::vector<Endpoint> Describe(Span<const BoundSignature::Slot> slots, const Graph& graph, ShapeRefiner& shapes,
                               TensorInfos& infos) {
  std::vector<Endpoint> endpoints;
  for (const auto& [key, endpoint, fallback] : slots) {
    const auto [node, index] = endpoints.emplace_back(endpoint);
    Require(node != nullptr && node->graph() == &graph, "'{}' is not a tensor of the session's graph", key);
    ThrowIfError(graph.IsValidOutputTensor(node, index));
    Require(!key.empty() && infos.count(key) == 0, "the key '{}' is empty or given twice", key);
    TensorInfo& info = infos[key];
    info.set_name(TensorId(node->name(), index).ToString());
    info.set_dtype(BaseType(node->output_type(index)));
    shapes.ShapeOf({graph.FindNodeId(node->id()), index}).AsProto(info.mutable_tensor_shape());
  }
  return endpoints;
}

// Refuses what would load, and then fail on every call.
void CheckRunnable(ConfiguredSession& session, const RunSpec& spec) {
  const std::vector<const Node*> nodes = NodesNeededBy(session.graph(), spec);
  const auto assigns = [](const Node* node) {
    return node->type_string() == "Assign" || node->type_string() == "AssignVariableOp";
  };
  const bool may_initialize = session.model() != nullptr || std::ranges::any_of(nodes, assigns);
  for (const Node* node : nodes) {
    Require(node->type_string() != "Placeholder", "its outputs need '{}', which is not among its inputs", node->name());
    if (!may_initialize && NamesVariable(*node) &&
        FindInitializedVariable(session.session().resources(), *node) == nullptr) {
      Fail(StatusCode::kFailedPrecondition, "the variable '{}' has no value; run its initializer before saving",
           node->name());
    }
  }
}

void AddSignatures(ConfiguredSession& session, Span<const BoundSignature> signatures, MetaGraphDef& def) {
  ShapeRefiner shapes(session.graph());
  std::set<std::string> names;
  for (const BoundSignature& signature : signatures) {
    const std::string& name = signature.name;
    try {
      Require(names.insert(name).second, "it is given twice");
      Require(!signature.outputs.empty(), "it needs an output");
      SignatureDef& described = (*def.mutable_signature_def())[name] = SignatureDef();
      described.set_method_name("tensorflow/serving/predict");
      CheckRunnable(session, {Describe(signature.inputs, session.graph(), shapes, *described.mutable_inputs()),
                              Describe(signature.outputs, session.graph(), shapes, *described.mutable_outputs())});
    } catch (...) {
      RethrowWithContext(Format("the signature '{}'", name));
    }
  }
}

// A read-only table is left to the init op, if there is one.
bool IsTableToSave(const Node& node, bool has_init_op) {
  const std::string& op = node.type_string();
  return IsMutableTableOp(op) || (!has_init_op && IsReadOnlyTableOp(op));
}

void AddTable(ConfiguredSession& session, const Node& node, std::vector<SavedState>& states) {
  if (node.output_type(0) != DT_RESOURCE) {
    Fail(StatusCode::kUnimplemented, "the table '{}' cannot be saved; make it with {}V2", node.name(),
         node.type_string());
  }
  Tensor handle;
  session.Run({.fetches = {Endpoint{&node, 0}}}, {}, {&handle});
  const auto& table = ResourceOf<LookupTable>(handle, "lookup table");
  if (node.type_string() == "HashTableV2" && !table.IsSealed()) return;
  const auto [keys, values] = table.Export();
  states.push_back({&node, {node.name() + "-keys", node.name() + "-values"}, {keys, values}});
}

// Completes `def` with the graph and the signatures, and returns the state under its nodes' names.
std::vector<SavedState> Capture(ConfiguredSession& session, Span<const BoundSignature> signatures, MetaGraphDef& def) {
  session.RequireOpen();
  const bool has_init_op = session.model() != nullptr && !session.model()->init_op.empty();
  std::vector<SavedState> states;
  std::vector<const Node*> tables;
  {
    const auto lock = session.LockGraph();
    AddSignatures(session, signatures, def);
    session.graph().ToGraphDef(def.mutable_graph_def());
    for (const Node* node : session.graph().op_nodes()) {
      if (IsTableToSave(*node, has_init_op)) tables.push_back(node);
      const auto variable =
          NamesVariable(*node) ? FindInitializedVariable(session.session().resources(), *node) : nullptr;
      if (variable != nullptr) states.push_back({node, {node->name()}, {variable->Read()}});
    }
  }
  for (const Node* table : tables) AddTable(session, *table, states);
  // Closing empties the session, which would have looked like variables without values.
  session.RequireOpen();
  return states;
}

std::vector<TensorToSave> TensorsOf(const std::vector<SavedState>& states) {
  std::vector<TensorToSave> tensors;
  for (const SavedState& state : states) {
    for (size_t i = 0; i < state.keys.size(); ++i)
      tensors.push_back({state.keys[i], state.values[i], TensorSlice::Parse(state.slice)});
  }
  return tensors;
}

void WriteFiles(const StagedModel& staged, SavedModel model, Span<const TensorToSave> tensors) {
  if (model.saved_model_schema_version() == 0) model.set_saved_model_schema_version(1);
  if (!tensors.empty()) WriteCheckpoint(VariablesPrefix(staged.folder()), tensors);
  WriteBinaryProtoFile(JoinPath(staged.folder(), kSavedModelFile), model);
}

void WriteNew(ConfiguredSession& session, std::string_view folder, Span<const BoundSignature> signatures) {
  SavedModel model;
  MetaGraphDef& def = *model.add_meta_graphs();
  def.mutable_meta_info_def()->add_tags("serve");
  const std::vector<SavedState> states = Capture(session, signatures, def);
  if (!states.empty()) AddSaver(states, def);
  StagedModel staged(folder);
  WriteFiles(staged, std::move(model), TensorsOf(states));
  staged.Commit([] { return true; });
}

// Python's loader calls each signature of a model without an object graph, so the init op, which takes the assets, must
// not be one.
void UseFirstForm(const LoadedModel& model, MetaGraphDef& def) {
  def.clear_object_graph_def();
  def.mutable_signature_def()->erase(kInitOpSignature);
  def.mutable_collection_def()->erase(kAssetsCollection);
  *def.mutable_asset_file_def() = {model.assets.begin(), model.assets.end()};
  if (model.init_op.empty()) return;
  ((*def.mutable_collection_def())[kInitOpCollection] = CollectionDef()).mutable_node_list()->add_value(model.init_op);
}

// A table's two keys start with that of its attribute.
void RequireValues(const TrackableObjectGraph& stored, Span<const TensorToSave> tensors) {
  std::set<std::string_view> keys;
  for (const TensorToSave& tensor : tensors) keys.insert(tensor.name);
  for (const auto& object : stored.nodes()) {
    for (const auto& attribute : object.attributes()) {
      const auto found = keys.lower_bound(attribute.checkpoint_key());
      Require(found != keys.end() && found->starts_with(attribute.checkpoint_key()), "the value of '{}' is gone",
              attribute.checkpoint_key());
    }
  }
}

// Keeps the new keys of a graph apart from those of the others that share its checkpoint.
std::string KeyPrefixOf(const MetaGraphDef& def) {
  std::string prefix;
  for (const std::string& tag : def.meta_info_def().tags()) prefix += tag + '/';
  return prefix;
}

// Returns false, having changed nothing, if the folder that the model came from was saved over meanwhile.
bool TryWriteLoaded(ConfiguredSession& session, std::string_view folder, Span<const BoundSignature> signatures) {
  const LoadedModel& loaded = *session.model();
  MetaGraphDef def = loaded.def;
  std::vector<SavedState> states = Capture(session, signatures, def);
  TrackableObjectGraph stored;
  if (!MergeBinaryProto(loaded.remainder, def) || !ParseBinaryProto(loaded.stored_objects, stored))
    Fail(StatusCode::kDataLoss, "the model that was loaded from '{}' is damaged; export it again", loaded.folder);

  auto lock = session.LockGraph();
  StateKeys keys(session.graph(), loaded, def.object_graph_def(), stored);
  std::vector<std::string> loaded_nodes;
  for (const Node* node : session.graph().op_nodes()) {
    if (node->id() < loaded.node_ids) loaded_nodes.push_back(node->name());
  }
  lock = {};
  ModelOrigin origin(session, loaded_nodes, keys.restored());
  const bool in_place = origin.IsIn(folder);
  const bool keeps_saver = keys.Assign(states, origin.has_other_graphs() ? KeyPrefixOf(def) : "");

  lock = session.LockGraph();
  Status objects = CatchBadInput([&] { AddSignatureObjects(session.graph(), signatures, states, def, stored); });
  lock = {};
  std::vector<TensorToSave> tensors = TensorsOf(states);
  tensors.insert(tensors.end(), keys.copies().begin(), keys.copies().end());
  if (!stored.nodes().empty()) tensors.push_back({kObjectGraphKey, Tensor(Serialize(stored))});
  origin.AddOtherTensors(tensors);
  if (objects.ok() && !origin.has_model()) objects = CatchBadInput([&] { RequireValues(stored, tensors); });
  if (!objects.ok() && in_place) {
    Fail(StatusCode::kFailedPrecondition,
         "the model there would lose the objects that Python loads, since {}; save it in another folder",
         objects.message());
  }
  if (!objects.ok() || !def.has_object_graph_def()) UseFirstForm(loaded, def);
  // Without the earlier checkpoint, some of what the model's own saver reads may be gone.
  if (!keeps_saver || !origin.has_model()) {
    def.clear_saver_def();
    if (!states.empty()) AddSaver(states, def);
  }

  StagedModel staged(folder);
  if (!in_place) origin.CopyAssets(staged.folder());
  if (def.has_object_graph_def()) origin.CopyKerasMetadata(staged.folder());
  const bool is_whole = origin.IsCurrent();
  WriteFiles(staged, origin.Finish(std::move(def)), tensors);
  return is_whole && staged.Commit([&] { return !in_place || origin.IsCurrent(); });
}

}  // namespace

void WriteSavedModel(ConfiguredSession& session, std::string_view folder, Span<const BoundSignature> signatures) {
  constexpr int kMostAttempts = 50;
  try {
    std::vector<BoundSignature> named(signatures.begin(), signatures.end());
    for (BoundSignature& signature : named) {
      if (signature.name.empty()) signature.name = "serving_default";
    }
    if (session.model() == nullptr) return WriteNew(session, folder, named);
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      if (TryWriteLoaded(session, folder, named)) return;
    }
    Fail(StatusCode::kAborted, "'{}' keeps being replaced; try again", session.model()->folder);
  } catch (...) {
    RethrowWithContext(Format("cannot save a model in '{}'", folder));
  }
}

}  // namespace runnel
