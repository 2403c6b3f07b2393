#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "formats/files.h"
#include "formats/folder_lock.h"

namespace runnel {

inline constexpr std::string_view kSavedModelFile = "saved_model.pb";
inline constexpr std::string_view kSavedModelTextFile = "saved_model.pbtxt";
inline constexpr std::string_view kVariablesFolder = "variables";
// What Keras 2 knows of the objects in the object graph.
inline constexpr std::string_view kKerasMetadataFile = "keras_metadata.pb";
// Holds a whole model while its files replace those around it, and is the folder's model for as long as it exists.
inline constexpr std::string_view kPendingFolder = ".pending";

// Whether the folder has either form of the model's file.
bool HasSavedModelFile(std::string_view folder);
// The prefix of the model's checkpoint.
std::string VariablesPrefix(std::string_view folder);

// The files of a SavedModel that may be saved over at any time. Our own saves wait while this lives. Others do not, so
// what has been read is known to be of one model only if IsCurrent holds afterwards.
class ModelFolder {
 public:
  explicit ModelFolder(std::string_view path);

  const std::string& path() const { return path_; }
  // saved_model.pb, or else saved_model.pbtxt, or else null.
  const InputFile* model_file() const { return model_file_ ? &*model_file_ : nullptr; }
  // Of a file or folder in the model, as an absolute path.
  std::string PathOf(std::string_view name) const;
  std::string checkpoint_prefix() const;
  // Opens it on first use.
  const CheckpointReader& checkpoint();

  bool IsCurrent() const;
  void LetSavesGoOn() { lock_.Release(); }

 private:
  const std::string path_;
  FolderLock lock_;
  const std::string pending_;
  const bool is_pending_;
  std::optional<InputFile> model_file_;
  std::unique_ptr<CheckpointReader> checkpoint_;
};

}  // namespace runnel
