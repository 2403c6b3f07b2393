#include "formats/checkpoint.h"

#include <utility>

#include "base/error.h"
#include "formats/checkpoint_internal.h"
#include "formats/files.h"

namespace runnel {
namespace {

// The stored slices that make up `wanted`.
std::vector<TensorSlice> Covering(const CheckpointReader::Entry& entry, const TensorSlice& wanted,
                                  std::string_view name, std::string_view prefix) {
  if (entry.slices.empty()) return {TensorSlice(entry.shape)};
  std::vector<TensorSlice> parts;
  int64_t missing = wanted.shape().num_elements();
  for (const TensorSlice& slice : entry.slices) {
    if (slice.Overlap(wanted) == 0) continue;
    for (const TensorSlice& earlier : parts) {
      if (slice.Overlap(earlier) > 0) {
        Fail(StatusCode::kDataLoss, "the slices of '{}' in the checkpoint '{}' overlap", name, prefix);
      }
    }
    missing -= slice.Overlap(wanted);
    parts.push_back(slice);
  }
  Require(missing == 0, "the checkpoint '{}' lacks some of the slices of '{}' that were asked for", prefix, name);
  return parts;
}

}  // namespace

std::string CheckpointIndexPath(std::string_view prefix) { return Format("{}.index", prefix); }

void CheckSavable(const TensorToSave& tensor) {
  const DataType type = tensor.value.dtype();
  if (!DataTypeCanUseMemcpy(type) && type != DT_STRING) {
    Fail(StatusCode::kUnimplemented, "cannot save '{}': checkpoints take no tensors of type {}", tensor.name, type);
  }
  Require(!tensor.name.empty(), "a tensor needs a name to be saved");
  if (!tensor.slice) return;
  Require(tensor.slice->shape() == tensor.value.shape(), "'{}' has the shape {}, but its slice has {}", tensor.name,
          tensor.value.shape(), tensor.slice->shape());
}

std::unique_ptr<CheckpointReader> CheckpointReader::Open(std::string_view prefix) {
  if (PathExists(CheckpointIndexPath(prefix))) return OpenV2Checkpoint(prefix);
  for (const std::string_view suffix : {".index", ".data-", ".meta"}) {
    const std::string_view stem = prefix.substr(0, prefix.rfind(suffix));
    if (!PathExists(CheckpointIndexPath(stem))) continue;
    Fail(StatusCode::kDataLoss, "'{}' is one file of a checkpoint; give its prefix, '{}'", prefix, stem);
  }
  if (IsFolder(prefix)) {
    Fail(StatusCode::kNotFound,
         "'{}' is a folder; give a checkpoint's prefix, the path of its .index file without that "
         "ending",
         prefix);
  }
  const std::vector<std::string> paths = PathExists(prefix) ? std::vector{std::string(prefix)} : MatchingPaths(prefix);
  if (paths.empty()) {
    Fail(StatusCode::kNotFound,
         "there is no checkpoint '{}': '{}' is missing; check the path, and copy the .index file "
         "along with the .data files",
         prefix, CheckpointIndexPath(prefix));
  }
  return OpenV1Checkpoint(prefix, paths);
}

const CheckpointReader::Entry& CheckpointReader::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    Fail(StatusCode::kNotFound, "Key {} not found in checkpoint '{}', which may be that of another model", name,
         prefix_);
  }
  return found->second;
}

std::vector<Tensor> CheckpointReader::Read(Span<const Request> requests, ThreadPool& pool) const {
  std::vector<Piece> pieces;
  std::vector<std::vector<TensorSlice>> sources(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    const auto& [name, slice] = requests[i];
    const Entry& stored = entry(name);
    if (slice) {
      Require(slice->whole() == stored.shape, "'{}' has the shape {} in the checkpoint '{}', not {}", name,
              stored.shape, prefix_, slice->whole());
    }
    sources[i] = Covering(stored, slice.value_or(TensorSlice(stored.shape)), name, prefix_);
    for (const TensorSlice& part : sources[i]) {
      pieces.push_back({name, stored.slices.empty() ? std::string(name) : part.Key(name), stored.dtype, part.shape()});
    }
  }
  std::vector<Tensor> values = ReadPieces(pieces, pool);

  std::vector<Tensor> results;
  results.reserve(requests.size());
  auto value = values.begin();
  for (size_t i = 0; i < requests.size(); ++i) {
    const Entry& stored = entry(requests[i].name);
    const TensorSlice wanted = requests[i].slice.value_or(TensorSlice(stored.shape));
    if (sources[i].size() == 1 && value->shape() == wanted.shape()) {
      results.push_back(std::move(*value++));
      continue;
    }
    Tensor& result = results.emplace_back(stored.dtype, wanted.shape());
    for (const TensorSlice& part : sources[i]) wanted.CopyOverlap(part, Tensor(std::move(*value++)), result);
  }
  return results;
}

Tensor CheckpointReader::Read(std::string_view name) const { return Read({Request{name}}, ThreadPool::Serial())[0]; }

}  // namespace runnel
