#pragma once

// Checkpoints. The present form (V2) is PREFIX.index with PREFIX.data-00000-of-0000N; the first (V1) is single files.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "formats/tensor_slice.h"
#include "runnel/tensor.h"

namespace runnel {

// Reads the checkpoint as it was when it was opened, whatever is saved over it. Safe from many threads. Errors name the
// file.
class CheckpointReader {
 public:
  struct Entry {
    DataType dtype;
    TensorShape shape;
    std::vector<TensorSlice> slices;  // Empty if it is stored in one piece, under its name.
  };
  using Entries = std::map<std::string, Entry, std::less<>>;
  struct Request {
    std::string_view name;
    std::optional<TensorSlice> slice;  // Empty for all of it.
  };

  // From the prefix of a V2 checkpoint, or a pattern that matches the files of a V1 one.
  static std::unique_ptr<CheckpointReader> Open(std::string_view prefix);
  virtual ~CheckpointReader() = default;

  // False once a V2 checkpoint has been replaced.
  virtual bool IsCurrent() const { return true; }
  const Entries& entries() const { return entries_; }
  // NOT_FOUND if there is none.
  const Entry& entry(std::string_view name) const;

  // Checks the checksums. Large tensors are read straight into their memory, in parallel. Equal tensors may share
  // their elements.
  std::vector<Tensor> Read(Span<const Request> requests, ThreadPool& pool) const;
  Tensor Read(std::string_view name) const;

 protected:
  // One stored run of elements.
  struct Piece {
    std::string_view name;
    std::string key;
    DataType dtype;
    TensorShape shape;
  };

  explicit CheckpointReader(std::string_view prefix) : prefix_(prefix) {}
  virtual std::vector<Tensor> ReadPieces(Span<const Piece> pieces, ThreadPool& pool) const = 0;

  std::string prefix_;
  Entries entries_;
};

struct TensorToSave {
  std::string_view name;
  Tensor value;
  std::optional<TensorSlice> slice;  // Where the value lies in a larger tensor, if it does.
};

// However these fail or are interrupted, what is at the destination is all of the earlier checkpoint or all of the new.
void WriteCheckpoint(std::string_view prefix, Span<const TensorToSave> tensors);
void WriteV1Checkpoint(std::string_view path, Span<const TensorToSave> tensors);
// Moves V2 checkpoints together into one.
void MergeCheckpoints(Span<const std::string> prefixes, std::string_view destination);

std::string CheckpointIndexPath(std::string_view prefix);

}  // namespace runnel
