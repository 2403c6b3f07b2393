#include "runtime/saved_model_loader.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "formats/assets.h"
#include "formats/checkpoint.h"
#include "formats/files.h"
#include "ops/kernel_call.h"
#include "runnel/graph.h"
#include "runtime/captured_variables.h"
#include "runtime/direct_restore.h"
#include "runtime/loaded_model.h"
#include "runtime/run_metadata.h"

namespace runnel {
namespace {

bool GivesState(const Node* node) {
  return std::ranges::any_of(node->output_types(),
                             [](DataType type) { return type == DT_RESOURCE || IsRefType(type); });
}

bool DoesNothing(const Node* node) { return node->type_string() == "NoOp"; }

void RequireCurrent(const ModelFolder& files) {
  if (!files.IsCurrent()) Fail(StatusCode::kAborted, "it was replaced while it was loaded; try again");
}

// Brings a session whose graph has just been imported into the model's state.
class Initializer {
 public:
  Initializer(LoadedModel& model, ModelFolder& files, const NodeFinder& nodes, ConfiguredSession& session,
              const RunOptions* options)
      : model_(model), files_(files), nodes_(nodes), session_(session), options_(options) {
    for (const AssetFileDef& asset : model.assets) {
      const std::string path = files.PathOf(JoinPath(kAssetsFolder, asset.filename()));
      model.asset_stamps.push_back(StampOf(path));
      // Graphs that were stripped for serving still list the assets of what is gone.
      const Endpoint tensor = nodes.Find(asset.tensor_info().name());
      const auto is_same = [&](const Endpoint& fed) { return fed.node == tensor.node && fed.index == tensor.index; };
      if (tensor.node == nullptr || std::ranges::any_of(feeds_, is_same)) continue;
      feeds_.push_back(tensor);
      paths_.emplace_back(path);
    }
  }

  void Restore(const SavedMetaGraph& saved) {
    const SaverDef& saver = model_.def.saver_def();
    const std::string prefix = files_.checkpoint_prefix();
    if (saver.restore_op_name().empty() || (!PathExists(CheckpointIndexPath(prefix)) && !NeedsCheckpoint())) return;
    const Node* target = nodes_.Get(saver.restore_op_name(), "the saver").node;
    std::vector<Endpoint> feeds = feeds_;
    std::vector<Tensor> values = paths_;
    feeds.insert(feeds.begin(), nodes_.Get(saver.filename_tensor_name(), "the saver"));
    values.emplace(values.begin(), prefix);
    const RunSpec spec{.feeds = feeds, .targets = {&target, 1}};

    if (session_.file_root()) RunControl{.file_root = &*session_.file_root()}.CheckFileAccess(prefix);
    const CheckpointReader& checkpoint = files_.checkpoint();
    RequireCurrent(files_);
    ResourceManager& resources = session_.session().resources();
    auto restored = TraceRestore(session_.graph(), spec);
    // From here on, only ops open files.
    if (restored && paths_.empty()) files_.LetSavesGoOn();
    if (!restored || !RestoreDirectly(*restored, checkpoint, resources, session_.session().host().pool)) {
      restored.emplace();
      Run(spec, values);
      RequireCurrent(files_);
    }
    if (saved.serialized_object_graph().empty() || !checkpoint.entries().contains(kObjectGraphKey)) return;
    model_.stored_objects = checkpoint.Read(kObjectGraphKey).item<tstring>().view();
    BindCapturedVariables(saved.serialized_object_graph(), model_.stored_objects, session_.graph(), checkpoint,
                          *restored, resources);
  }

  void RunInitOp() {
    if (model_.init_op.empty()) return;
    const Node* target = nodes_.Get(model_.init_op, "the init op").node;
    const RunSpec spec{.feeds = feeds_, .targets = {&target, 1}};
    if (std::ranges::all_of(NodesNeededBy(session_.graph(), spec), DoesNothing)) return;
    Run(spec, paths_);
    if (!paths_.empty()) RequireCurrent(files_);
  }

 private:
  // A model that was frozen may keep a saver with nothing to restore.
  bool NeedsCheckpoint() const {
    const Node* target = nodes_.Find(model_.def.saver_def().restore_op_name()).node;
    return target != nullptr &&
           std::ranges::any_of(NodesNeededBy(session_.graph(), {.targets = {&target, 1}}), GivesState);
  }

  void Run(const RunSpec& spec, const std::vector<Tensor>& values) {
    std::vector<const Tensor*> pointers;
    for (const Tensor& value : values) pointers.push_back(&value);
    session_.Run(spec, pointers, {}, options_);
  }

  LoadedModel& model_;
  ModelFolder& files_;
  const NodeFinder& nodes_;
  ConfiguredSession& session_;
  const RunOptions* options_;
  std::vector<Endpoint> feeds_;  // The tensors that take the paths of assets.
  std::vector<Tensor> paths_;
};

void Initialize(const SavedMetaGraph& saved, ModelFolder& files, ConfiguredSession& session, const RunOptions* options,
                const std::shared_ptr<MemoryFolder>& memory) {
  try {
    session.CheckPlacement();
    const NodeFinder nodes(session.graph());
    auto model = std::make_shared<LoadedModel>(saved.def(), AbsolutePath(files.path()), nodes);
    model->remainder = saved.Remainder();
    model->node_ids = session.graph().num_node_ids();
    Initializer initializer(*model, files, nodes, session, options);
    initializer.Restore(saved);
    initializer.RunInitOp();
    // They have run their course, and hold a copy of each vocabulary that the graph spells out.
    session.session().ForgetPlans();
    if (memory != nullptr) memory->KeepOnly(kAssetsFolder);
    model->memory = memory;
    session.set_model(std::move(model));
  } catch (...) {
    RethrowWithContext(Format("cannot load the SavedModel '{}'", files.path()));
  }
}

void Load(const SavedMetaGraph& model, ModelFolder& files, Graph& graph, ConfiguredSession& session,
          const RunOptions* options, const std::shared_ptr<MemoryFolder>& memory) {
  if (options != nullptr) session.CheckRunOptions(*options);
  auto lock = session.LockGraph();
  Require(graph.num_op_nodes() == 0, "a SavedModel needs an empty graph, but this one has {} operations",
          graph.num_op_nodes());
  try {
    model.ImportInto(graph);
    lock = {};
    Initialize(model, files, session, options, memory);
  } catch (...) {
    if (!lock) lock = session.LockGraph();
    graph.Clear();
    graph.mutable_flib_def()->Clear();
    throw;
  }
}

}  // namespace

SavedMetaGraph LoadSavedModelFrom(std::string_view folder, const TagSet& tags, Graph& graph, ConfiguredSession& session,
                                  const RunOptions* options, const std::shared_ptr<MemoryFolder>& memory) {
  // Only a program that replaces the model without pause, and heeds no lock, outlasts these.
  constexpr int kMostAttempts = 50;
  for (int attempt = 1;; ++attempt) {
    ModelFolder files(folder);
    try {
      SavedMetaGraph model = SavedMetaGraph::Read(files, tags);
      Load(model, files, graph, session, options, memory);
      return model;
    } catch (const StatusError&) {
      // Whatever went wrong may have come from reading parts of two models.
      if (attempt == kMostAttempts || files.IsCurrent()) throw;
    }
    session.session().resources().Clear();
    session.session().host().node_states.Clear();
  }
}

void LoadSavedModelInto(const SavedMetaGraph& model, std::string_view folder, Graph& graph, ConfiguredSession& session,
                        const RunOptions* options) {
  ModelFolder files(folder);
  Load(model, files, graph, session, options, nullptr);
}

}  // namespace runnel
