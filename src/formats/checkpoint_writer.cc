// Writing and merging V2 checkpoints.

#include <google/protobuf/io/coded_stream.h>

#include <utility>

#include "base/error.h"
#include "formats/checkpoint_internal.h"
#include "formats/crc32c.h"
#include "formats/files.h"
#include "formats/folder_lock.h"
#include "formats/proto_io.h"
#include "formats/table.h"

namespace runnel {
namespace {

void WriteIndex(const BundleIndex& index, int shards, AtomicFile& file) {
  BundleHeaderProto header;
  header.set_num_shards(shards);
  header.mutable_version()->set_producer(1);
  Table table{{"", Serialize(header)}};
  for (const auto& [key, entry] : index.entries) table.emplace_hint(table.end(), key, Serialize(entry));
  WriteTable(table, file);
  file.Finish();
}

// Moves the data files to the checkpoint at `prefix` and writes its index.
//
// Replacing the index switches from the earlier checkpoint to the new in one step, provided that their data files have
// different names. The names hold the number of shards, so where that stays the same the switch is made to an index
// that claims one more. The usual names are then free to be replaced, and a second switch goes back to them.
void Publish(const BundleIndex& index, Span<const std::string> data_files, std::string_view prefix) {
  const std::string index_path = CheckpointIndexPath(prefix);
  const int shards = index.shards;
  AtomicFile final_index(index_path);
  WriteIndex(index, shards, final_index);

  const FolderLock lock(FolderOf(prefix), FolderLock::Kind::kExclusive);
  int earlier_shards = 0;
  if (PathExists(index_path)) CatchBadInput([&] { earlier_shards = BundleIndex::Read(prefix).shards; }).IgnoreError();
  const bool same_names = earlier_shards == shards;
  if (same_names) {
    AtomicFile interim_index(index_path);
    WriteIndex(index, shards + 1, interim_index);
    for (int i = 0; i < shards; ++i) LinkOrCopyFile(data_files[i], ShardPath(prefix, i, shards + 1));
    interim_index.Commit();
  }
  for (int i = 0; i < shards; ++i) {
    // Where the earlier checkpoint is merged into the new, it keeps its files until the switch.
    const bool in_use = !same_names && data_files[i].starts_with(Format("{}.data-", prefix));
    (in_use ? LinkOrCopyFile : RenameFile)(data_files[i], ShardPath(prefix, i, shards));
  }
  final_index.Commit();
  const int unused = same_names ? shards + 1 : earlier_shards;
  for (int i = 0; i < unused && PathExists(ShardPath(prefix, i, unused)); ++i) TryRemove(ShardPath(prefix, i, unused));
}

uint32_t AppendStrings(const Tensor& tensor, AtomicFile& file) {
  std::string bytes;
  uint32_t crc = 0;
  for (const tstring& text : tensor.values<tstring>()) {
    uint8_t varint[10];
    bytes.append(varint, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(text.size(), varint));
    crc = CrcOfLength(text.size(), crc);
  }
  const size_t lengths_end = bytes.size();
  const uint32_t masked = MaskCrc(crc);
  bytes.append(reinterpret_cast<const char*>(&masked), sizeof masked);
  for (const tstring& text : tensor.values<tstring>()) bytes += text.view();
  file.Append(bytes);
  return Crc32c(std::string_view(bytes).substr(lengths_end), crc);
}

BundleEntryProto Describe(DataType type, const TensorShape& shape) {
  BundleEntryProto entry;
  entry.set_dtype(type);
  shape.AsProto(entry.mutable_shape());
  return entry;
}

BundleEntryProto AppendTensor(const Tensor& tensor, AtomicFile& file) {
  BundleEntryProto entry = Describe(tensor.dtype(), tensor.shape());
  entry.set_offset(file.size());
  if (tensor.dtype() == DT_STRING) {
    entry.set_crc32c(MaskCrc(AppendStrings(tensor, file)));
  } else {
    // Another run may be updating a reference variable in place, so the bytes that are summed must be those written.
    constexpr size_t kChunkBytes = 384 << 10;
    const std::string_view bytes = tensor.tensor_data();
    std::string chunk;
    uint32_t crc = 0;
    for (size_t at = 0; at < bytes.size(); at += kChunkBytes) {
      chunk = bytes.substr(at, kChunkBytes);
      crc = Crc32c(chunk, crc);
      file.Append(chunk);
    }
    entry.set_crc32c(MaskCrc(crc));
  }
  entry.set_size(file.size() - entry.offset());
  return entry;
}

// A key may come again only for more slices of the same tensor.
void AddEntry(BundleIndex& index, std::string_view key, const BundleEntryProto& entry, std::string_view name) {
  const auto [at, fresh] = index.entries.try_emplace(std::string(key), entry);
  if (fresh) return;
  BundleEntryProto& earlier = at->second;
  Require(earlier.slices_size() > 0 && entry.slices_size() > 0, "'{}' would be in the checkpoint twice", name);
  Require(earlier.dtype() == entry.dtype() && TensorShape(earlier.shape()) == TensorShape(entry.shape()),
          "the slices of '{}' disagree on its type or shape", name);
  earlier.mutable_slices()->MergeFrom(entry.slices());
}

}  // namespace

void WriteCheckpoint(std::string_view prefix, Span<const TensorToSave> tensors) {
  for (const TensorToSave& tensor : tensors) CheckSavable(tensor);
  MakeFolders(FolderOf(prefix));
  AtomicFile data(ShardPath(prefix, 0, 1));
  BundleIndex index{.shards = 1};
  for (const auto& [name, value, slice] : tensors) {
    const bool partial = slice && !slice->is_whole();
    if (partial) {
      BundleEntryProto whole = Describe(value.dtype(), slice->whole());
      slice->AsProto(whole.add_slices());
      AddEntry(index, name, whole, name);
    }
    AddEntry(index, partial ? slice->Key(name) : std::string(name), AppendTensor(value, data), name);
  }
  Publish(index, {data.Finish()}, prefix);
}

void MergeCheckpoints(Span<const std::string> prefixes, std::string_view destination) {
  BundleIndex merged;
  std::vector<std::string> data_files;
  for (const std::string& prefix : prefixes) {
    BundleIndex part = BundleIndex::Read(prefix);
    for (int i = 0; i < part.shards; ++i) {
      const std::string& path = data_files.emplace_back(ShardPath(prefix, i, part.shards));
      if (!PathExists(path)) Fail(StatusCode::kNotFound, "cannot merge the checkpoints: '{}' is missing", path);
    }
    for (auto& [key, entry] : part.entries) {
      if (entry.slices_size() == 0) entry.set_shard_id(merged.shards + entry.shard_id());
      // A slice's key is a NUL, its tensor's name and another NUL.
      AddEntry(merged, key, entry, key.c_str() + (key[0] == '\0' ? 1 : 0));
    }
    merged.shards += part.shards;
  }
  MakeFolders(FolderOf(destination));
  Publish(merged, data_files, destination);
  for (const std::string& prefix : prefixes) {
    if (prefix != destination) TryRemove(CheckpointIndexPath(prefix));
  }
}

}  // namespace runnel
