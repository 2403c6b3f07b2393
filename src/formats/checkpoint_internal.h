#pragma once

// What the readers and writers of checkpoints share.

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "formats/files.h"
#include "runnel/proto/tensor_bundle.pb.h"

namespace runnel {

// The index of a V2 checkpoint.
struct BundleIndex {
  static BundleIndex Read(const InputFile& file);
  static BundleIndex Read(std::string_view prefix) { return Read(InputFile(CheckpointIndexPath(prefix))); }

  int shards = 0;
  std::map<std::string, BundleEntryProto, std::less<>> entries;
};

std::string ShardPath(std::string_view prefix, int shard, int shards);

// Extends a CRC by the length of a string, as a V2 checkpoint does.
uint32_t CrcOfLength(uint64_t length, uint32_t before);

// Checks that the value can be saved and has its slice's shape.
void CheckSavable(const TensorToSave& tensor);

std::unique_ptr<CheckpointReader> OpenV2Checkpoint(std::string_view prefix);
std::unique_ptr<CheckpointReader> OpenV1Checkpoint(std::string_view pattern, Span<const std::string> paths);

}  // namespace runnel
