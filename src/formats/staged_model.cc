#include "formats/staged_model.h"

#include <fcntl.h>
#include <ftw.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "formats/assets.h"
#include "formats/checkpoint.h"
#include "formats/files.h"
#include "formats/saved_model.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagingPrefix = ".partial-";
// These describe one model, and are wrong beside another.
constexpr std::array kCompanions = {"saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb"};

bool BelongsToModel(std::string_view name) {
  return name == kSavedModelFile || name == "variables" || name == kAssetsFolder || name.starts_with(kStagingPrefix) ||
         std::ranges::count(kCompanions, name) > 0;
}

// Moves the files one by one, so that others in `to` stay.
void MoveTree(const std::string& from, const std::string& to) {
  if (IsFolder(from)) {
    for (const std::string& name : NamesInFolder(from)) MoveTree(JoinPath(from, name), JoinPath(to, name));
  } else if (PathExists(from)) {
    MakeFolders(FolderOf(to));
    RenameFile(from, to);
  }
}

}  // namespace

StagedModel::StagedModel(std::string_view destination) {
  Require(!destination.empty(), "a SavedModel needs a folder to be saved in");
  MakeFolders(destination);
  if (!IsFolder(destination))
    Fail(StatusCode::kFailedPrecondition, "'{}' is a file, but a SavedModel is a folder", destination);
  destination_ = fs::canonical(AbsolutePath(destination));
  staging_ = JoinPath(destination_, Format("{}XXXXXX", kStagingPrefix));
  if (mkdtemp(staging_.data()) == nullptr)
    throw StatusError(IoStatus(errno, Format("cannot write in '{}'", destination)));
}

StagedModel::~StagedModel() {
  // fs::remove_all ends the process when memory runs out.
  const auto remove = [](const char* path, const struct stat*, int, FTW*) { return std::remove(path); };
  nftw(staging_.c_str(), remove, 8, FTW_DEPTH | FTW_PHYS);
}

void StagedModel::Commit() {
  if (!TrySwap()) MoveFiles();
}

bool StagedModel::TrySwap() {
  std::error_code error;
  if (!HasSavedModelFile(destination_) || fs::equivalent(destination_, ".", error) ||
      !std::ranges::all_of(NamesInFolder(destination_), BelongsToModel)) {
    return false;
  }
  fs::permissions(staging_, fs::status(destination_).permissions(), error);
  std::string beside = JoinPath(FolderOf(destination_), BaseNameOf(staging_));
  if (renameat2(AT_FDCWD, staging_.c_str(), AT_FDCWD, beside.c_str(), RENAME_NOREPLACE) != 0) return false;
  staging_.swap(beside);
  if (renameat2(AT_FDCWD, staging_.c_str(), AT_FDCWD, destination_.c_str(), RENAME_EXCHANGE) != 0) return false;
  SyncFolder(FolderOf(destination_));
  return true;
}

void StagedModel::MoveFiles() const {
  MoveTree(JoinPath(staging_, kAssetsFolder), JoinPath(destination_, kAssetsFolder));
  if (const std::string prefix = VariablesPrefix(staging_); PathExists(CheckpointIndexPath(prefix))) {
    MergeCheckpoints({prefix}, VariablesPrefix(destination_));
  }
  RenameFile(JoinPath(staging_, kSavedModelFile), JoinPath(destination_, kSavedModelFile));
  for (const char* name : kCompanions) TryRemove(JoinPath(destination_, name));
}

}  // namespace runnel
