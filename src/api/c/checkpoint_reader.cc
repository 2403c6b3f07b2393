#include <memory>
#include <vector>

#include "api/c/boundary.h"
#include "formats/checkpoint.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace runnel;
using namespace runnel::capi;

struct TF_CheckpointReader {
  std::unique_ptr<CheckpointReader> checkpoint;
  std::vector<const char*> names;
};

namespace {

const CheckpointReader::Entry& EntryOf(TF_CheckpointReader* reader, const char* name) {
  return Given(reader, "the reader").checkpoint->entry(Text(name, "the tensor's name"));
}

}  // namespace

TF_CheckpointReader* TF_NewCheckpointReader(const char* filename, TF_Status* status) {
  return Guard(status, [&] {
    TF_CheckpointReader reader{CheckpointReader::Open(Text(filename, "the checkpoint's prefix"))};
    for (const auto& [name, entry] : reader.checkpoint->entries()) reader.names.push_back(name.c_str());
    return new TF_CheckpointReader(std::move(reader));
  });
}

void TF_DeleteCheckpointReader(TF_CheckpointReader* reader) { delete reader; }

int TF_CheckpointReaderSize(TF_CheckpointReader* reader) {
  return reader != nullptr ? static_cast<int>(reader->names.size()) : 0;
}

const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index) {
  return index >= 0 && index < TF_CheckpointReaderSize(reader) ? reader->names[index] : nullptr;
}

int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name) {
  return reader != nullptr && reader->checkpoint->entries().contains(TextOrEmpty(name)) ? 1 : 0;
}

TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader, const char* name) {
  return Guard(nullptr, [&] { return ToC(EntryOf(reader, name).dtype); });
}

int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader, const char* name) {
  return Guard(nullptr, [&] { return EntryOf(reader, name).shape.rank(); }, -1);
}

void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader, const char* name, int64_t* dims, int num_dims,
                                         TF_Status* status) {
  Guard(status, [&] { WriteDims(EntryOf(reader, name).shape, dims, num_dims); });
}

TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader, const char* name, TF_Status* status) {
  return Guard(status, [&] {
    return new TF_Tensor{Given(reader, "the reader").checkpoint->Read(Text(name, "the tensor's name"))};
  });
}
