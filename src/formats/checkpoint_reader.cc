// Reading V2 checkpoints.

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "base/huge_region.h"
#include "base/tensor_util.h"
#include "formats/checkpoint_internal.h"
#include "formats/crc32c.h"
#include "formats/files.h"
#include "formats/folder_lock.h"
#include "formats/proto_io.h"
#include "formats/table.h"
#include "formats/wrong_files.h"

namespace runnel {
namespace {

// A chunk is still in the L2 cache when its checksum is taken and its copies are compared.
constexpr int64_t kChunkBytes = 192 << 10;
// Less than this is read before a worker could be started.
constexpr int64_t kParallelBytes = 2 << 20;
// A process may have few files open. Further shards are opened when they are read, and their checksums tell if they
// have been replaced by then.
constexpr int kMostHeldShards = 128;

[[noreturn]] void FailDamaged(const InputFile& shard, std::string_view cause) {
  const std::string known = RecognizeWrongFile(shard.Head());
  // Weights are arbitrary bytes, so only these findings are sure.
  if (shard.size() < 4096 && !known.empty()) Fail(StatusCode::kDataLoss, "'{}' {}", shard.path(), known);
  Fail(StatusCode::kDataLoss, "'{}' {}; download or export it again, together with its index", shard.path(), cause);
}

void CheckCrc(uint32_t crc, const BundleEntryProto& entry, const InputFile& shard, std::string_view name) {
  if (MaskCrc(crc) == entry.crc32c()) return;
  FailDamaged(shard, Format("is damaged or of another checkpoint: the checksum of '{}' does not match", name));
}

// The lengths as varints, their checksum, and then the bytes.
void ReadStrings(const InputFile& shard, const BundleEntryProto& entry, std::string_view name, Tensor& tensor) {
  std::string stored(entry.size(), '\0');
  shard.ReadAt(entry.offset(), stored.data(), entry.size());
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(stored.data()),
                                                static_cast<int>(std::min(entry.size(), kMaxProtoBytes)));
  std::vector<uint64_t> lengths(tensor.NumElements());
  uint64_t total = 0;
  uint32_t crc = 0;
  bool sound = true;
  for (uint64_t& length : lengths) {
    sound = sound && stream.ReadVarint64(&length) && length <= stored.size() - total;
    total += length;
    crc = CrcOfLength(length, crc);
  }
  std::string_view rest = std::string_view(stored).substr(stream.CurrentPosition());
  if (!sound || rest.size() != sizeof crc + total)
    FailDamaged(shard, Format("is damaged in the strings of '{}'", name));
  CheckCrc(Crc32c(rest, crc), entry, shard, name);
  rest.remove_prefix(sizeof crc);
  for (size_t i = 0; i < lengths.size(); ++i) {
    tensor.base<tstring>()[i] = rest.substr(0, lengths[i]);
    rest.remove_prefix(lengths[i]);
  }
}

// The elements of one tensor, in a region with those of others.
class RegionBuffer final : public TensorBuffer {
 public:
  RegionBuffer(std::shared_ptr<HugeRegion> region, char* block, size_t bytes)
      : region_(std::move(region)), block_(block), bytes_(bytes) {}
  ~RegionBuffer() override { HugeRegion::Return(block_, bytes_); }
  bool OwnsMemory() const override { return true; }

 private:
  std::shared_ptr<HugeRegion> region_;
  char* block_;
  size_t bytes_;
};

// Gives elements to the tensors at `chosen`, which have only a type and a shape. Touching new memory a small page at a
// time would take longer than reading the file.
void AllocateTogether(Span<const size_t> chosen, std::vector<Tensor>& tensors, ThreadPool& pool) {
  size_t total = 0;
  for (const size_t i : chosen) total += ByteSize(tensors[i]) + Tensor::kAlignment;
  const auto region = total >= HugeRegion::kPageBytes ? std::make_shared<HugeRegion>(total) : nullptr;
  if (region != nullptr) HugeRegion::Touch(region->Take(0), total, pool);
  for (const size_t i : chosen) {
    Tensor& tensor = tensors[i];
    const size_t bytes = ByteSize(tensor);
    char* block = region != nullptr ? region->Take(bytes) : nullptr;
    tensor = block != nullptr ? Tensor(tensor.dtype(), tensor.shape(), block, new RegionBuffer(region, block, bytes))
                              : Tensor(tensor.dtype(), tensor.shape());
  }
}

class V2Reader final : public CheckpointReader {
 public:
  explicit V2Reader(std::string_view prefix)
      : CheckpointReader(prefix), index_file_(CheckpointIndexPath(prefix)), index_(BundleIndex::Read(index_file_)) {
    // A file that cannot be opened is an error only for the tensors in it.
    for (int i = 0; i < std::min(index_.shards, kMostHeldShards); ++i)
      CatchBadInput([&] { held_.try_emplace(i, ShardPath(prefix, i, index_.shards)); }).IgnoreError();
    for (const auto& [key, stored] : index_.entries) {
      if (key[0] == '\0') continue;  // A slice.
      const Status status = CatchBadInput([&, &key = key, &stored = stored] {
        Entry entry{stored.dtype(), stored.shape()};
        for (const TensorSliceProto& slice : stored.slices()) entry.slices.emplace_back(entry.shape, slice);
        entries_.emplace_hint(entries_.end(), key, std::move(entry));
      });
      if (!status.ok()) FailEntry(key, status.message());
    }
  }

  bool IsCurrent() const override { return index_file_.IsCurrent(); }

 private:
  struct Source {
    const BundleEntryProto* entry;
    const InputFile* shard;
    bool is_copy = false;
    std::vector<size_t> copies;
  };
  struct Chunk {
    size_t piece;
    int64_t offset;
    int64_t size;
    uint32_t crc;
  };
  using Shards = std::map<int, InputFile>;

  [[noreturn]] void FailEntry(std::string_view name, std::string_view cause) const {
    Fail(StatusCode::kDataLoss, "'{}' has a bad entry for '{}': {}", CheckpointIndexPath(prefix_), name, cause);
  }

  const InputFile& Shard(int shard, Shards& open) const {
    if (const auto found = held_.find(shard); found != held_.end()) return found->second;
    if (const auto found = open.find(shard); found != open.end()) return found->second;
    const std::string path = ShardPath(prefix_, shard, index_.shards);
    if (!PathExists(path)) {
      Fail(StatusCode::kNotFound, "the checkpoint's data file '{}' is missing; copy it along with the .index file",
           path);
    }
    return open.try_emplace(shard, path).first->second;
  }

  // Afterwards the piece is known to take no more memory than its bytes in the file warrant.
  Source Locate(const Piece& piece, Shards& open) const {
    const auto found = index_.entries.find(piece.key);
    if (found == index_.entries.end()) FailEntry(piece.name, "a slice is missing");
    const BundleEntryProto& entry = found->second;
    if (piece.dtype == DT_VARIANT || piece.dtype == DT_RESOURCE) {
      Fail(StatusCode::kUnimplemented, "cannot restore '{}' from '{}': it is a {}", piece.name, prefix_, piece.dtype);
    }
    const int64_t count = piece.shape.num_elements();
    const int width = DataTypeCanUseMemcpy(piece.dtype) ? DataTypeSize(piece.dtype) : 0;
    const bool fits = piece.dtype == DT_STRING
                          ? count <= entry.size()
                          : width > 0 && entry.size() % width == 0 && entry.size() / width == count;
    if (!fits || entry.offset() < 0) FailEntry(piece.name, "its type, shape and size disagree");
    const InputFile& shard = Shard(entry.shard_id(), open);
    if (entry.size() > shard.size() - entry.offset()) {
      FailDamaged(shard, Format("is truncated: it has {} bytes, but '{}' takes {} from byte {}", shard.size(),
                                piece.name, entry.size(), entry.offset()));
    }
    return {&entry, &shard};
  }

  // Keras stores every weight twice. A piece that claims the checksum of an earlier one is only compared with it, and
  // then shares its memory.
  static void FindCopies(Span<const Piece> pieces, std::vector<Source>& sources) {
    std::unordered_map<uint32_t, size_t> by_checksum;
    for (size_t i = 0; i < pieces.size(); ++i) {
      const size_t first = by_checksum.emplace(sources[i].entry->crc32c(), i).first->second;
      sources[i].is_copy = first != i && pieces[i].dtype != DT_STRING && pieces[i].dtype == pieces[first].dtype &&
                           pieces[i].shape == pieces[first].shape;
      if (sources[i].is_copy) sources[first].copies.push_back(i);
    }
  }

  std::vector<Tensor> ReadPieces(Span<const Piece> pieces, ThreadPool& pool) const override {
    Shards open;
    std::vector<Source> sources;
    for (const Piece& piece : pieces) sources.push_back(Locate(piece, open));
    FindCopies(pieces, sources);

    std::vector<Tensor> tensors(pieces.size());
    std::vector<size_t> numeric;
    std::vector<Chunk> chunks;
    int64_t total = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (pieces[i].dtype == DT_STRING) {
        tensors[i] = Tensor(DT_STRING, pieces[i].shape);
        ReadStrings(*sources[i].shard, *sources[i].entry, pieces[i].name, tensors[i]);
      } else if (!sources[i].is_copy) {
        tensors[numeric.emplace_back(i)] = Tensor(pieces[i].dtype, pieces[i].shape, nullptr, nullptr);
        const int64_t size = sources[i].entry->size();
        for (int64_t at = 0; at < size; at += kChunkBytes)
          chunks.push_back({i, at, std::min(kChunkBytes, size - at), 0});
        total += size;
      }
    }

    ThreadPool& readers = total < kParallelBytes ? ThreadPool::Serial() : pool;
    AllocateTogether(numeric, tensors, readers);
    std::vector<std::string> spare(readers.threads());
    std::vector<std::atomic<bool>> differs(pieces.size());
    readers.Run(std::ssize(chunks), [&](int64_t task, int worker) {
      Chunk& chunk = chunks[task];
      const Source& source = sources[chunk.piece];
      char* to = tensors[chunk.piece].base<char>() + chunk.offset;
      source.shard->ReadAt(source.entry->offset() + chunk.offset, to, chunk.size);
      chunk.crc = Crc32c({to, static_cast<size_t>(chunk.size)});
      for (const size_t copy : source.copies) {
        if (spare[worker].size() < chunk.size) spare[worker].resize(chunk.size);
        sources[copy].shard->ReadAt(sources[copy].entry->offset() + chunk.offset, spare[worker].data(), chunk.size);
        if (std::memcmp(spare[worker].data(), to, chunk.size) != 0) differs[copy] = true;
      }
    });

    uint32_t crc = 0;
    for (const Chunk& chunk : chunks) {
      const Source& source = sources[chunk.piece];
      crc = JoinCrc32c(chunk.offset == 0 ? 0 : crc, chunk.crc, chunk.size);
      if (chunk.offset + chunk.size < source.entry->size()) continue;
      CheckCrc(crc, *source.entry, *source.shard, pieces[chunk.piece].name);
    }
    for (size_t i = 0; i < pieces.size(); ++i) {
      for (const size_t copy : sources[i].copies) {
        tensors[copy] = differs[copy] ? ReadPieces(pieces.subspan(copy, 1), pool)[0] : tensors[i];
      }
    }
    return tensors;
  }

  const InputFile index_file_;
  const BundleIndex index_;
  Shards held_;
};

}  // namespace

std::string ShardPath(std::string_view prefix, int shard, int shards) {
  return Format("{}.data-{:05}-of-{:05}", prefix, shard, shards);
}

uint32_t CrcOfLength(uint64_t length, uint32_t before) {
  return Crc32c({reinterpret_cast<const char*>(&length), length > UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t)},
                before);
}

BundleIndex BundleIndex::Read(const InputFile& file) {
  const std::string& path = file.path();
  const Table table = ReadTable(file, "a checkpoint's index");
  BundleHeaderProto header;
  bool sound = table.contains("") && ParseBinaryProto(table.begin()->second, header);
  if (header.endianness() != BundleHeaderProto::LITTLE || header.version().min_consumer() > 1) {
    Fail(StatusCode::kUnimplemented, "'{}' is from a big-endian machine or in a newer format", path);
  }
  BundleIndex index{header.num_shards()};
  for (const auto& [key, value] : table) {
    if (key.empty()) continue;
    BundleEntryProto& entry = index.entries.emplace_hint(index.entries.end(), key, BundleEntryProto())->second;
    sound = sound && ParseBinaryProto(value, entry) && entry.shard_id() >= 0 && entry.shard_id() < index.shards;
  }
  if (!sound) Fail(StatusCode::kDataLoss, "'{}' is damaged or not a checkpoint's index; export it again", path);
  return index;
}

std::unique_ptr<CheckpointReader> OpenV2Checkpoint(std::string_view prefix) {
  // A save replaces the index before it touches the data files that the index names. So those that were opened belong
  // to it if it is still in place afterwards.
  constexpr int kAttemptsAlone = 3;
  constexpr int kMostAttempts = 100;
  std::optional<FolderLock> lock;
  for (int attempt = 1; attempt <= kMostAttempts; ++attempt) {
    auto reader = std::make_unique<V2Reader>(prefix);
    if (reader->IsCurrent()) return reader;
    if (attempt == kAttemptsAlone) lock.emplace(FolderOf(prefix), FolderLock::Kind::kShared);
  }
  Fail(StatusCode::kAborted, "the checkpoint '{}' keeps being replaced while it is opened; try again", prefix);
}

}  // namespace runnel
