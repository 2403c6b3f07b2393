// V1 checkpoints: tables whose first entry lists the tensors, and whose others each hold a slice as a TensorProto.

#include <utility>

#include "base/error.h"
#include "formats/checkpoint_internal.h"
#include "formats/proto_io.h"
#include "formats/table.h"
#include "runnel/proto/saved_tensor_slice.pb.h"

namespace runnel {
namespace {

class V1Reader final : public CheckpointReader {
 public:
  V1Reader(std::string_view pattern, Span<const std::string> paths) : CheckpointReader(pattern) {
    for (const std::string& path : paths) {
      Table table = ReadTable(InputFile(path), "a checkpoint");
      SavedTensorSlices header;
      const Status status = CatchBadInput([&] {
        Require(table.contains("") && ParseBinaryProto(table.begin()->second, header), "it lists no tensors");
        for (const SavedSliceMeta& tensor : header.meta().tensor()) AddTensor(tensor);
      });
      if (!status.ok()) Fail(StatusCode::kDataLoss, "the checkpoint '{}' is damaged: {}", path, status.message());
      slices_.merge(table);
    }
  }

 private:
  void AddTensor(const SavedSliceMeta& tensor) {
    const TensorShape shape(tensor.shape());
    Entry& entry = entries_.try_emplace(tensor.name(), Entry{tensor.type(), shape}).first->second;
    Require(entry.dtype == tensor.type() && entry.shape == shape, "'{}' has two types or shapes", tensor.name());
    for (const TensorSliceProto& slice : tensor.slice()) entry.slices.emplace_back(shape, slice);
  }

  std::vector<Tensor> ReadPieces(Span<const Piece> pieces, ThreadPool& /*pool*/) const override {
    std::vector<Tensor> tensors;
    for (const Piece& piece : pieces) {
      const auto found = slices_.find(piece.key);
      SavedTensorSlices stored;
      // Every element takes a byte at least.
      const bool present = found != slices_.end() && piece.shape.num_elements() <= found->second.size() &&
                           ParseBinaryProto(found->second, stored);
      TensorProto& values = *stored.mutable_data()->mutable_data();
      values.set_dtype(piece.dtype);
      piece.shape.AsProto(values.mutable_tensor_shape());
      if (!present || !tensors.emplace_back().FromProto(values)) {
        Fail(StatusCode::kDataLoss, "the values of '{}' in the checkpoint '{}' are damaged", piece.name, prefix_);
      }
    }
    return tensors;
  }

  Table slices_;
};

}  // namespace

std::unique_ptr<CheckpointReader> OpenV1Checkpoint(std::string_view pattern, Span<const std::string> paths) {
  return std::make_unique<V1Reader>(pattern, paths);
}

void WriteV1Checkpoint(std::string_view path, Span<const TensorToSave> tensors) {
  SavedTensorSlices header;
  header.mutable_meta()->mutable_versions()->set_producer(1);
  std::map<std::string_view, SavedSliceMeta*> listed;
  Table table;
  for (const TensorToSave& tensor : tensors) {
    CheckSavable(tensor);
    const TensorSlice slice = tensor.slice.value_or(TensorSlice(tensor.value.shape()));
    SavedSliceMeta*& meta = listed[tensor.name];
    if (meta == nullptr) {
      meta = header.mutable_meta()->add_tensor();
      meta->set_name(std::string(tensor.name));
      meta->set_type(tensor.value.dtype());
      slice.whole().AsProto(meta->mutable_shape());
    }
    Require(meta->type() == tensor.value.dtype() && TensorShape(meta->shape()) == slice.whole(),
            "the slices of '{}' disagree on its type or shape", tensor.name);
    slice.AsProto(meta->add_slice());

    SavedTensorSlices stored;
    stored.mutable_data()->set_name(meta->name());
    slice.AsProto(stored.mutable_data()->mutable_slice());
    tensor.value.AsProtoField(stored.mutable_data()->mutable_data());
    const bool fresh = table.emplace(slice.Key(tensor.name), Serialize(stored)).second;
    Require(fresh, "'{}' would be in the checkpoint twice", tensor.name);
  }
  table.emplace("", Serialize(header));
  AtomicFile file(path);
  WriteTable(table, file);
  file.Commit();
}

}  // namespace runnel
