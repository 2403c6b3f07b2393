// Datasets that read files, and the op that writes one.

#include <utility>

#include "ops/data/dataset.h"
#include "ops/data/record_files.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

using Read = std::optional<std::string> (RecordReader::*)(const RunControl&);

// The records of several files in turn. A file is opened when it is reached, and given up at its first fault.
struct FileRecords {
  Tuple operator()(KernelContext& k) {
    for (; reader != nullptr || opened < paths.NumElements(); reader = nullptr) {
      if (reader == nullptr) OpenNext(k.control());
      try {
        if (const std::optional<std::string> record = (*reader.*read)(k.control())) return {Tensor(*record)};
      } catch (...) {
        k.control().Check();  // A run that has to stop says nothing about the file.
        reader = nullptr;
        throw;
      }
    }
    return {};
  }

  void OpenNext(const RunControl& control) {
    control.Check();
    const int64_t index = opened++;
    const std::string_view path = paths.base<tstring>()[index].view();
    control.CheckFileAccess(path);
    reader = std::make_shared<RecordReader>(path, compression);
    if (!offsets.empty()) reader->StartAt(offsets[index]);
  }

  Read read;
  Tensor paths;
  Compression compression;
  Dims offsets;
  int64_t opened = 0;
  std::shared_ptr<RecordReader> reader;
};

template <Read kRead>
void ReadFiles(KernelContext& k) {
  const Tensor& paths = k.input(0);
  Require(paths.dims() <= 1, "the file names must be a scalar or a vector, but have the shape {}", paths.shape());
  Require(ScalarInt(k.input(2)) >= -1, "buffer_size must not be negative");
  const Dims offsets = k.num_inputs() > 3 ? IntsOf(k.input(3)) : Dims();
  Require(offsets.empty() || std::ssize(offsets) == paths.NumElements(), "there are {} byte_offsets for {} files",
          offsets.size(), paths.NumElements());
  for (const int64_t offset : offsets) Require(offset >= 0, "a byte offset must not be negative, but is {}", offset);
  const Compression compression = CompressionNamed(k.input(1).item<tstring>().view());
  SetDataset(k, kUnknownCount, [=] { return FileRecords{kRead, paths, compression, offsets, 0, nullptr}; });
}

void WriteRecords(KernelContext& k) {
  const Dataset& input = InputDataset(k);
  Require(input.types() == std::vector{DT_STRING}, "each element of the dataset must be one string");
  const std::string_view path = k.input(1).item<tstring>().view();
  k.control().CheckFileAccess(path);
  RecordWriter writer(path, CompressionNamed(k.input(2).item<tstring>().view()));
  const Cursor from = input.Open();
  for (Tuple element = from.Next(k); !element.empty(); element = from.Next(k))
    writer.Write(element[0].item<tstring>().view());
  writer.Commit();
}

const OpRecord kOps[] = {
    {.name = "TFRecordDataset", .shape = ScalarShapes, .run = ReadFiles<&RecordReader::NextRecord>},
    {.name = "TFRecordDatasetV2", .shape = ScalarShapes, .run = ReadFiles<&RecordReader::NextRecord>},
    {.name = "TextLineDataset", .shape = ScalarShapes, .run = ReadFiles<&RecordReader::NextLine>},
    {.name = "DatasetToTFRecord", .shape = NoShapes, .run = WriteRecords},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
