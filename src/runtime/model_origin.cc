#include "runtime/model_origin.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "formats/assets.h"
#include "formats/proto_io.h"
#include "formats/saved_model.h"
#include "formats/staged_model.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

// What TensorFlow Serving and others keep beside a model, such as requests to warm it up with.
constexpr char kExtraAssetsFolder[] = "assets.extra";

TagSet TagsOf(const MetaGraphDef& def) {
  return {def.meta_info_def().tags().begin(), def.meta_info_def().tags().end()};
}

}  // namespace

ModelOrigin::ModelOrigin(const ConfiguredSession& session, Span<const std::string> graph_nodes,
                         Span<const RestoredPart> restored)
    : session_(session), loaded_(*session.model()), files_(loaded_.folder) {
  if (files_.model_file() == nullptr) return;
  if (HasCheckpoint()) CheckAccess(files_.checkpoint_prefix());
  const Status status = Catch([&] { own_graph_ = FindOwnGraph(graph_nodes, restored); });
  // What is damaged may be saved over. What just cannot be read now must not be taken for another model.
  if (status.code() != StatusCode::kDataLoss) ThrowIfError(status);
  if (!has_model()) model_.Clear();
}

int ModelOrigin::FindOwnGraph(Span<const std::string> graph_nodes, Span<const RestoredPart> restored) {
  if (!ParseBinaryProto(ReadSavedModelBytes(files_), model_)) return -1;
  const auto own = std::ranges::find(model_.meta_graphs(), TagsOf(loaded_.def), TagsOf);
  if (own == model_.meta_graphs().end()) return -1;
  std::unordered_set<std::string_view> names;
  for (const NodeDef& node : own->graph_def().node()) names.insert(node.name());
  const CheckpointReader* checkpoint = HasCheckpoint() ? &files_.checkpoint() : nullptr;
  const auto is_stored = [&](const RestoredPart& part) {
    return checkpoint != nullptr && checkpoint->entries().contains(part.key);
  };
  const bool same = std::ranges::all_of(graph_nodes, [&](const std::string& name) { return names.contains(name); }) &&
                    std::ranges::all_of(restored, is_stored);
  return same ? static_cast<int>(own - model_.meta_graphs().begin()) : -1;
}

bool ModelOrigin::IsIn(std::string_view folder) const {
  std::error_code error;
  return has_model() && std::filesystem::equivalent(loaded_.folder, AbsolutePath(folder), error);
}

void ModelOrigin::CheckAccess(std::string_view path) const {
  if (session_.file_root()) RunControl{.file_root = &*session_.file_root()}.CheckFileAccess(path);
}

void ModelOrigin::AddOtherTensors(std::vector<TensorToSave>& tensors) {
  if (!has_model() || !HasCheckpoint()) return;
  std::map<std::string_view, std::vector<std::optional<TensorSlice>>> written;
  for (const TensorToSave& tensor : tensors) written[tensor.name].push_back(tensor.slice);
  std::vector<CheckpointReader::Request> others;
  for (const auto& [key, entry] : files_.checkpoint().entries()) {
    const auto found = written.find(key);
    if (found == written.end() && entry.slices.empty()) others.push_back({key});
    for (const TensorSlice& slice : entry.slices) {
      const auto replaces = [&](const std::optional<TensorSlice>& fresh) {
        return !fresh || fresh->whole() != slice.whole() || fresh->Overlap(slice) > 0 ||
               slice.shape().num_elements() == 0;
      };
      if (found == written.end() || std::ranges::none_of(found->second, replaces)) others.push_back({key, slice});
    }
  }
  std::vector<Tensor> values = files_.checkpoint().Read(others, ThreadPool::Serial());
  for (size_t i = 0; i < others.size(); ++i) tensors.push_back({others[i].name, std::move(values[i]), others[i].slice});
}

void ModelOrigin::CopyTree(const std::string& name, std::string_view to) const {
  const std::string source = files_.PathOf(name);
  const std::string copy = JoinPath(to, name);
  CheckAccess(source);
  if (!IsFolder(source)) {
    MakeFolders(FolderOf(copy));
    if (!PathExists(copy)) CopyFile(source, copy);
    return;
  }
  MakeFolders(copy);
  for (const std::string& inner : NamesInFolder(source)) {
    std::error_code error;
    const auto status = std::filesystem::status(JoinPath(source, inner), error);
    if (!inner.starts_with(kPartialPrefix) && (is_regular_file(status) || is_directory(status)))
      CopyTree(JoinPath(name, inner), to);
  }
}

void ModelOrigin::CopyAssets(std::string_view to) const {
  for (size_t i = 0; i < loaded_.assets.size(); ++i) {
    const std::string name = JoinPath(kAssetsFolder, loaded_.assets[i].filename());
    Require((name + '/').find("/../") == name.npos, "the asset '{}' lies outside the assets folder",
            loaded_.assets[i].filename());
    CopyTree(name, to);
    if (!has_model() && StampOf(files_.PathOf(name)) != loaded_.asset_stamps[i]) {
      Fail(StatusCode::kFailedPrecondition,
           "'{}' has been replaced along with the model that it belonged to; put that model back first",
           files_.PathOf(name));
    }
  }
  for (const std::string& name : {std::string(kAssetsFolder), std::string(kExtraAssetsFolder)}) {
    if (has_model() && IsFolder(files_.PathOf(name))) CopyTree(name, to);
  }
}

void ModelOrigin::CopyKerasMetadata(std::string_view to) const {
  if (has_model() && PathExists(files_.PathOf(kKerasMetadataFile))) CopyTree(std::string(kKerasMetadataFile), to);
}

SavedModel ModelOrigin::Finish(MetaGraphDef def) {
  files_.LetSavesGoOn();
  *(has_model() ? model_.mutable_meta_graphs(own_graph_) : model_.add_meta_graphs()) = std::move(def);
  return std::move(model_);
}

}  // namespace runnel
