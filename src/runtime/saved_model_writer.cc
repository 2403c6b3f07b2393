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
#include "ops/lookup/table.h"
#include "ops/run_control.h"
#include "ops/shape_refiner.h"
#include "runnel/graph.h"
#include "runtime/graph_variables.h"
#include "runtime/run_metadata.h"
#include "runtime/saver_nodes.h"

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
    const std::string name = signature.name.empty() ? "serving_default" : signature.name;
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
  return op.starts_with("MutableHashTable") || op.starts_with("MutableDenseHashTable") ||
         (!has_init_op && op.starts_with("HashTable"));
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

void CopyAssets(const ConfiguredSession& session, const LoadedModel& model, std::string_view folder) {
  for (const AssetFileDef& asset : model.assets) {
    const std::string name = JoinPath(kAssetsFolder, asset.filename());
    Require(name.find("/../") == name.npos, "the asset '{}' lies outside the assets folder", asset.filename());
    const std::string source = JoinPath(model.folder, name);
    if (session.file_root()) RunControl{.file_root = &*session.file_root()}.CheckFileAccess(source);
    const std::string copy = JoinPath(folder, name);
    MakeFolders(FolderOf(copy));
    WriteWholeFile(copy, ReadWholeFile(source));
  }
}

// Python's loader calls each signature of such a model, so the init op, which takes the assets, must not be one.
MetaGraphDef DescriptionOf(const LoadedModel& model) {
  MetaGraphDef def = model.def;
  def.clear_saver_def();
  def.mutable_signature_def()->erase(kInitOpSignature);
  def.mutable_collection_def()->erase(kAssetsCollection);
  *def.mutable_asset_file_def() = {model.assets.begin(), model.assets.end()};
  if (model.init_op.empty()) return def;
  ((*def.mutable_collection_def())[kInitOpCollection] = CollectionDef()).mutable_node_list()->add_value(model.init_op);
  return def;
}

void Write(ConfiguredSession& session, std::string_view folder, Span<const BoundSignature> signatures) {
  session.RequireOpen();
  const LoadedModel* loaded = session.model();
  SavedModel model;
  model.set_saved_model_schema_version(1);
  MetaGraphDef& def = *model.add_meta_graphs();
  if (loaded != nullptr) {
    def = DescriptionOf(*loaded);
  } else {
    def.mutable_meta_info_def()->add_tags("serve");
  }

  std::vector<SavedState> states;
  std::vector<const Node*> tables;
  {
    const auto lock = session.LockGraph();
    AddSignatures(session, signatures, def);
    session.graph().ToGraphDef(def.mutable_graph_def());
    for (const Node* node : session.graph().op_nodes()) {
      if (IsTableToSave(*node, loaded != nullptr && !loaded->init_op.empty())) tables.push_back(node);
      const auto variable =
          NamesVariable(*node) ? FindInitializedVariable(session.session().resources(), *node) : nullptr;
      if (variable != nullptr) states.push_back({node, {node->name()}, {variable->Read()}});
    }
  }
  for (const Node* table : tables) AddTable(session, *table, states);
  // Closing empties the session, which would have looked like variables without values.
  session.RequireOpen();

  StagedModel staged(folder);
  if (!states.empty()) {
    AddSaver(states, def);
    std::vector<TensorToSave> tensors;
    for (const SavedState& state : states) {
      for (size_t i = 0; i < state.keys.size(); ++i) tensors.push_back({state.keys[i], state.values[i]});
    }
    WriteCheckpoint(VariablesPrefix(staged.folder()), tensors);
  }
  if (loaded != nullptr) CopyAssets(session, *loaded, staged.folder());
  WriteBinaryProtoFile(JoinPath(staged.folder(), kSavedModelFile), model);
  staged.Commit();
}

}  // namespace

void WriteSavedModel(ConfiguredSession& session, std::string_view folder, Span<const BoundSignature> signatures) {
  try {
    Write(session, folder, signatures);
  } catch (...) {
    RethrowWithContext(Format("cannot save a model in '{}'", folder));
  }
}

}  // namespace runnel
