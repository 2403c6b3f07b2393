#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "formats/folder_lock.h"

namespace runnel {

// Starts the names of files and folders that are being written, or that a killed process has left.
inline constexpr std::string_view kPartialPrefix = ".partial-";

// A SavedModel in the writing. Its files go into a hidden folder, and the destination is left alone until Commit.
class StagedModel {
 public:
  explicit StagedModel(std::string_view destination);
  StagedModel(const StagedModel&) = delete;
  StagedModel& operator=(const StagedModel&) = delete;
  // Removes the hidden folder, which after Commit may hold the earlier model.
  ~StagedModel();

  const std::string& folder() const { return staging_; }
  // Replaces the destination's model, and keeps all its other files. Returns false, having changed nothing, unless
  // `still_wanted` holds once other saves are locked out.
  //
  // Where that loses no file, the two folders are swapped. Otherwise, and for a folder that cannot be moved (the
  // current one, a mount point), the model becomes the destination's pending one, whose files are then put in place.
  bool Commit(FunctionRef<bool()> still_wanted);

 private:
  bool TrySwap();
  void FinishPending() const;

  std::string destination_;
  std::string staging_;
  // Tells other saves that the hidden folder is no leftover.
  std::optional<FolderLock> in_use_;
};

}  // namespace runnel
