// The files that datasets read, and protocol buffers with their descriptors.

#include <google/protobuf/descriptor.pb.h>

#include <algorithm>

#include "base/tensor_util.h"
#include "formats/files.h"
#include "formats/proto_io.h"
#include "ops/data/record_files.h"
#include "ops/evaluate.h"
#include "ops/run_control.h"
#include "targets.h"

namespace runnel::fuzz {
namespace {

constexpr Compression kCompressions[] = {Compression::kNone, Compression::kZlib, Compression::kGzip};

// An input is a file, which is read in every way.
void RunRecords(std::string_view bytes) {
  const std::string path = JoinPath(ScratchFolder(), "records");
  WriteWholeFile(path, bytes);
  for (const Compression compression : kCompressions) {
    for (const auto read : {&RecordReader::NextRecord, &RecordReader::NextLine}) {
      Attempt([&] {
        RecordReader reader(path, compression);
        if (bytes.size() % 8 == 0) reader.StartAt(bytes.size() / 8);
        while (const std::optional<std::string> record = (reader.*read)(RunControl())) Inspect(Tensor(*record));
      });
    }
  }
}

std::vector<std::string> RecordSeeds() {
  const std::string path = JoinPath(ScratchFolder(), "records");
  std::vector<std::string> seeds;
  for (const Compression compression : kCompressions) {
    RecordWriter writer(path, compression);
    for (const char* record : {"one", "", "two\r\nlines\n"}) writer.Write(record);
    writer.Commit();
    seeds.push_back(ReadWholeFile(path));
  }
  return seeds;
}

// An input is descriptors of the message M, this separator, and a message.
constexpr std::string_view kSeparator = "<>";

void RunProto(std::string_view bytes) {
  const size_t split = std::min(bytes.find(kSeparator), bytes.size());
  const Tensor message(bytes.substr(std::min(split + kSeparator.size(), bytes.size())));
  const std::vector<DataType> types = {DT_INT64, DT_DOUBLE, DT_STRING, DT_STRING, DT_BOOL};
  std::vector<DataType> outputs = types;
  outputs.insert(outputs.begin(), DT_INT32);
  Attrs attrs = {{"descriptor_source", "bytes://" + std::string(bytes.substr(0, split))},
                 {"message_type", "M"},
                 {"field_names", std::vector<std::string>{"i", "f", "m", "g", "b"}},
                 {"output_types", types},
                 {"Tinput_types", types}};
  for (const auto& [format, sanitize] : {std::pair{"binary", false}, {"binary", true}, {"text", false}}) {
    attrs.Set("message_format", format);
    attrs.Set("sanitize", sanitize);
    Attempt([&] {
      const std::vector<Tensor> decoded = EvaluateOp("DecodeProtoV2", attrs, {message}, outputs);
      for (const Tensor& tensor : decoded) Inspect(tensor);
      Inspect(EvaluateOp("EncodeProto", attrs, decoded, {DT_STRING})[0]);
    });
  }
}

std::vector<std::string> ProtoSeeds() {
  google::protobuf::FileDescriptorSet files;
  ParseTextProto(R"(file { name: "m" message_type { name: "M" nested_type { name: "G" }
      field { name: "i" number: 1 label: LABEL_REPEATED type: TYPE_SINT64 options { packed: true } }
      field { name: "f" number: 2 label: LABEL_OPTIONAL type: TYPE_FLOAT default_value: "2" }
      field { name: "m" number: 3 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "M" }
      field { name: "g" number: 4 label: LABEL_OPTIONAL type: TYPE_GROUP type_name: "G" }
      field { name: "b" number: 5 label: LABEL_OPTIONAL type: TYPE_BOOL } } })",
                 files, "the seed");
  const std::string head = Serialize(files) + std::string(kSeparator);
  return {head + "\x0a\x02\x01\x04\x15\x01\x02\x03\x04\x1a\x02\x08\x01\x23\x24\x28\x01",
          head + "i: [1, -2] f: 0.5 m { i: 3 } G {} b: true"};
}

}  // namespace

const Target kRecordsTarget{"records", RunRecords, RecordSeeds};
const Target kProtoTarget{"proto", RunProto, ProtoSeeds};

}  // namespace runnel::fuzz
