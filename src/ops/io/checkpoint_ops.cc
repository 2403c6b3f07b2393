#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "formats/checkpoint.h"
#include "formats/files.h"
#include "ops/op.h"
#include "ops/resources.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

std::string_view PathInput(KernelContext& k, int i) {
  const std::string_view path = k.input(i).item<tstring>();
  k.control().CheckFileAccess(path);
  return path;
}

// A saver may have a restore op for each shard or variable, and all must read the same save. So a run keeps the
// checkpoint open, until it saves one itself or an op comes round again.
struct OpenCheckpoint final : Resource {
  static constexpr std::string_view kName = "open checkpoint";

  std::shared_ptr<const CheckpointReader> reader;
  std::string prefix;
  std::set<std::string, std::less<>> nodes;  // That have read it.
};

// Eager ops are no part of a run.
bool IsInRun(const KernelContext& k) { return k.control().session_closed != nullptr; }

std::shared_ptr<const CheckpointReader> ReaderFor(KernelContext& k, std::string_view prefix) {
  if (!IsInRun(k)) return CheckpointReader::Open(prefix);
  const auto open = std::static_pointer_cast<OpenCheckpoint>(
      k.run_resources().FindOrCreate("", OpenCheckpoint::kName, [] { return std::make_shared<OpenCheckpoint>(); }));
  if (open->reader == nullptr || open->prefix != prefix || open->nodes.contains(k.node_name())) {
    open->reader = CheckpointReader::Open(prefix);
    open->prefix = prefix;
    open->nodes.clear();
  }
  open->nodes.emplace(k.node_name());
  return open->reader;
}

void ForgetReader(KernelContext& k) { k.run_resources().Remove("", OpenCheckpoint::kName); }

// Input 0 is a path, the next `lists` name the tensors and their slices, and the rest are the tensors.
void CheckLists(ShapeContext& c, int lists, int tensors) {
  c.input(0, 0);
  for (int i = 1; i <= lists; ++i) {
    const int64_t length = c.input(i, 1)[0];
    Require(length == kUnknownDim || length == tensors, "input {} has {} strings for {} tensors", i, length, tensors);
  }
}

template <int kLists>
void SaveShape(ShapeContext& c) {
  CheckLists(c, kLists, c.num_inputs() - 1 - kLists);
}

template <int kLists, void (*kWrite)(std::string_view, Span<const TensorToSave>)>
void Save(KernelContext& k) {
  const std::string_view path = PathInput(k, 0);
  std::vector<TensorToSave> tensors;
  for (const tstring& name : k.input(1).values<tstring>()) {
    const int i = static_cast<int>(tensors.size());
    const std::string_view spec = kLists == 2 ? k.input(2).values<tstring>()[i].view() : "";
    tensors.push_back({name, k.input(1 + kLists + i), TensorSlice::Parse(spec)});
  }
  ForgetReader(k);
  kWrite(path, tensors);
}

void SetSliceShapes(ShapeContext& c) {
  const Tensor* specs = c.value(2);
  for (int i = 0; specs != nullptr && i < c.num_outputs(); ++i) {
    if (const auto slice = TensorSlice::Parse(specs->values<tstring>()[i])) c.set_output(i, slice->shape());
  }
}

void RestoreV2Shape(ShapeContext& c) {
  CheckLists(c, 2, c.num_outputs());
  SetSliceShapes(c);
}

void RestoreShape(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.input(i, 0);
  if (c.num_inputs() > 2) SetSliceShapes(c);
}

void Restore(KernelContext& k) {
  const std::string_view prefix = PathInput(k, 0);
  if (k.control().file_root != nullptr) {
    for (const std::string& path : MatchingPaths(prefix)) k.control().CheckFileAccess(path);
  }
  const auto reader = ReaderFor(k, prefix);
  std::vector<CheckpointReader::Request> requests;
  for (int i = 0; i < k.num_outputs(); ++i) {
    const std::string_view name = k.input(1).values<tstring>()[i];
    const DataType stored = reader->entry(name).dtype;
    Require(stored == k.output_type(i), "'{}' has the type {} in the checkpoint '{}', not {}", name, stored, prefix,
            k.output_type(i));
    requests.push_back({name, TensorSlice::Parse(k.num_inputs() > 2 ? k.input(2).values<tstring>()[i].view() : "")});
  }
  std::vector<Tensor> tensors = reader->Read(requests, k.pool());
  for (int i = 0; i < k.num_outputs(); ++i) k.set_output(i, std::move(tensors[i]));
}

void MergeShape(ShapeContext& c) {
  c.input(0, 1);
  c.input(1, 0);
}

void Merge(KernelContext& k) {
  const std::string_view destination = PathInput(k, 1);
  std::vector<std::string> prefixes;
  for (const tstring& prefix : k.input(0).values<tstring>()) {
    k.control().CheckFileAccess(prefix);
    if (PathExists(CheckpointIndexPath(prefix))) {
      prefixes.emplace_back(prefix.view());
    } else {
      Require(k.attrs().Bool("allow_missing_files"), "cannot merge '{}': there is no such checkpoint", prefix.view());
    }
  }
  Require(!prefixes.empty(), "there is no checkpoint to merge into '{}'", destination);
  ForgetReader(k);
  MergeCheckpoints(prefixes, destination);
  if (!k.attrs().Bool("delete_old_dirs")) return;
  for (const std::string& prefix : prefixes) {
    if (FolderOf(prefix) != FolderOf(destination)) TryRemove(FolderOf(prefix));
  }
}

const OpRecord kOps[] = {
    {.name = "SaveV2", .shape = SaveShape<2>, .run = Save<2, WriteCheckpoint>},
    {.name = "SaveSlices", .shape = SaveShape<2>, .run = Save<2, WriteV1Checkpoint>},
    {.name = "Save", .shape = SaveShape<1>, .run = Save<1, WriteV1Checkpoint>},
    {.name = "RestoreV2", .shape = RestoreV2Shape, .run = Restore},
    {.name = "RestoreSlice", .shape = RestoreShape, .run = Restore},
    {.name = "Restore", .shape = RestoreShape, .run = Restore},
    {.name = "MergeV2Checkpoints", .shape = MergeShape, .run = Merge},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
