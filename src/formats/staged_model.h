#pragma once

#include <string>
#include <string_view>

namespace runnel {

// A SavedModel in the writing. Its files go into a hidden folder, and the destination is left alone until Commit.
class StagedModel {
 public:
  explicit StagedModel(std::string_view destination);
  StagedModel(const StagedModel&) = delete;
  StagedModel& operator=(const StagedModel&) = delete;
  // Removes the hidden folder, which after Commit holds the earlier model.
  ~StagedModel();

  const std::string& folder() const { return staging_; }
  // A destination that holds just a model is swapped in one step. Where it holds other files too, or cannot be moved
  // (the current folder, a mount point), the assets, the checkpoint and saved_model.pb are each replaced in one step.
  void Commit();

 private:
  bool TrySwap();
  void MoveFiles() const;

  std::string destination_;
  std::string staging_;
};

}  // namespace runnel
