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

// Brings a session whose graph has just been imported into the model's state.
class Initializer {
 public:
  Initializer(const LoadedModel& model, const NodeFinder& nodes, ConfiguredSession& session, const RunOptions* options)
      : model_(model), nodes_(nodes), session_(session), options_(options) {
    for (const AssetFileDef& asset : model.assets) {
      // Graphs that were stripped for serving still list the assets of what is gone.
      const Endpoint tensor = nodes.Find(asset.tensor_info().name());
      const auto is_same = [&](const Endpoint& fed) { return fed.node == tensor.node && fed.index == tensor.index; };
      if (tensor.node == nullptr || std::ranges::any_of(feeds_, is_same)) continue;
      feeds_.push_back(tensor);
      paths_.emplace_back(JoinPath(JoinPath(model.folder, kAssetsFolder), asset.filename()));
    }
  }

  void Restore(const SavedMetaGraph& saved) {
    const SaverDef& saver = model_.def.saver_def();
    const std::string prefix = VariablesPrefix(model_.folder);
    if (saver.restore_op_name().empty() || (!PathExists(CheckpointIndexPath(prefix)) && !NeedsCheckpoint())) return;
    const Node* target = nodes_.Get(saver.restore_op_name(), "the saver").node;
    std::vector<Endpoint> feeds = feeds_;
    std::vector<Tensor> values = paths_;
    feeds.insert(feeds.begin(), nodes_.Get(saver.filename_tensor_name(), "the saver"));
    values.emplace(values.begin(), prefix);
    const RunSpec spec{.feeds = feeds, .targets = {&target, 1}};

    if (session_.file_root()) RunControl{.file_root = &*session_.file_root()}.CheckFileAccess(prefix);
    const auto checkpoint = CheckpointReader::Open(prefix);
    ResourceManager& resources = session_.session().resources();
    auto restored = TraceRestore(session_.graph(), spec);
    if (!restored || !RestoreDirectly(*restored, *checkpoint, resources, session_.session().host().pool)) {
      restored.emplace();
      Run(spec, values);
    }
    BindCapturedVariables(saved, session_.graph(), *checkpoint, *restored, resources);
  }

  void RunInitOp() {
    if (model_.init_op.empty()) return;
    const Node* target = nodes_.Get(model_.init_op, "the init op").node;
    const RunSpec spec{.feeds = feeds_, .targets = {&target, 1}};
    if (!std::ranges::all_of(NodesNeededBy(session_.graph(), spec), DoesNothing)) Run(spec, paths_);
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

  const LoadedModel& model_;
  const NodeFinder& nodes_;
  ConfiguredSession& session_;
  const RunOptions* options_;
  std::vector<Endpoint> feeds_;  // The tensors that take the paths of assets.
  std::vector<Tensor> paths_;
};

void Initialize(const SavedMetaGraph& saved, std::string_view folder, ConfiguredSession& session,
                const RunOptions* options, std::shared_ptr<MemoryFolder> memory) {
  try {
    session.CheckPlacement();
    const NodeFinder nodes(session.graph());
    auto model = std::make_shared<LoadedModel>(saved.def(), AbsolutePath(folder), nodes);
    Initializer initializer(*model, nodes, session, options);
    initializer.Restore(saved);
    initializer.RunInitOp();
    if (memory != nullptr) memory->KeepOnly(kAssetsFolder);
    model->memory = std::move(memory);
    session.set_model(std::move(model));
  } catch (...) {
    RethrowWithContext(Format("cannot load the SavedModel '{}'", folder));
  }
}

}  // namespace

void LoadSavedModelInto(const SavedMetaGraph& model, std::string_view folder, Graph& graph, ConfiguredSession& session,
                        const RunOptions* options, std::shared_ptr<MemoryFolder> memory) {
  if (options != nullptr) session.CheckRunOptions(*options);
  auto lock = session.LockGraph();
  Require(graph.num_op_nodes() == 0, "a SavedModel needs an empty graph, but this one has {} operations",
          graph.num_op_nodes());
  try {
    model.ImportInto(graph);
    lock = {};
    Initialize(model, folder, session, options, std::move(memory));
  } catch (...) {
    if (!lock) lock = session.LockGraph();
    graph.Clear();
    graph.mutable_flib_def()->Clear();
    throw;
  }
}

}  // namespace runnel
