#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_folder.h"
#include "runnel/proto/saved_model.pb.h"
#include "runtime/configured_session.h"
#include "runtime/direct_restore.h"
#include "runtime/loaded_model.h"

namespace runnel {

// What a save takes over from the folder that the session's model came from, because the session does not hold it:
// other MetaGraphs, the tensors that only those need, and assets.
class ModelOrigin {
 public:
  // `graph_nodes` are the names of the nodes that were loaded, and `restored` is what their saver reads.
  ModelOrigin(const ConfiguredSession& session, Span<const std::string> graph_nodes, Span<const RestoredPart> restored);

  // Whether the folder still holds that model, or a later save of it. If not, it has only assets to give.
  bool has_model() const { return own_graph_ >= 0; }
  bool has_other_graphs() const { return model_.meta_graphs_size() > 1; }
  bool IsIn(std::string_view folder) const;
  // False once a save has replaced what was read.
  bool IsCurrent() const { return !has_model() || files_.IsCurrent(); }

  // Adds the stored tensors that `tensors` has no place for. Their names last as long as this does.
  void AddOtherTensors(std::vector<TensorToSave>& tensors);
  void CopyAssets(std::string_view to) const;
  void CopyKerasMetadata(std::string_view to) const;
  // The whole model with `def` in place of the graph that was loaded. Ends the reading.
  SavedModel Finish(MetaGraphDef def);

 private:
  int FindOwnGraph(Span<const std::string> graph_nodes, Span<const RestoredPart> restored);
  bool HasCheckpoint() const { return PathExists(CheckpointIndexPath(files_.checkpoint_prefix())); }
  void CheckAccess(std::string_view path) const;
  void CopyTree(const std::string& name, std::string_view to) const;

  const ConfiguredSession& session_;
  const LoadedModel& loaded_;
  ModelFolder files_;
  SavedModel model_;
  int own_graph_ = -1;
};

}  // namespace runnel
