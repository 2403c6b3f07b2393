#include "formats/model_folder.h"

namespace runnel {

bool HasSavedModelFile(std::string_view folder) {
  return PathExists(JoinPath(folder, kSavedModelFile)) || PathExists(JoinPath(folder, kSavedModelTextFile));
}

std::string VariablesPrefix(std::string_view folder) {
  return JoinPath(JoinPath(folder, kVariablesFolder), "variables");
}

ModelFolder::ModelFolder(std::string_view path)
    : path_(path),
      lock_(path, FolderLock::Kind::kShared),
      pending_(JoinPath(path, kPendingFolder)),
      is_pending_(IsFolder(pending_) && HasSavedModelFile(pending_)) {
  for (const std::string_view name : {kSavedModelFile, kSavedModelTextFile}) {
    const std::string file = JoinPath(is_pending_ ? pending_ : path_, name);
    if (!model_file_ && PathExists(file)) model_file_.emplace(file);
  }
}

std::string ModelFolder::PathOf(std::string_view name) const {
  return AbsolutePath(JoinPath(is_pending_ && PathExists(JoinPath(pending_, name)) ? pending_ : path_, name));
}

std::string ModelFolder::checkpoint_prefix() const {
  return VariablesPrefix(AbsolutePath(is_pending_ ? pending_ : path_));
}

const CheckpointReader& ModelFolder::checkpoint() {
  if (checkpoint_ == nullptr) checkpoint_ = CheckpointReader::Open(checkpoint_prefix());
  return *checkpoint_;
}

// In this order, because a pending model goes away only after the model's file has been replaced.
bool ModelFolder::IsCurrent() const {
  return is_pending_ == (IsFolder(pending_) && HasSavedModelFile(pending_)) &&
         (!model_file_ || model_file_->IsCurrent()) && (checkpoint_ == nullptr || checkpoint_->IsCurrent());
}

}  // namespace runnel
