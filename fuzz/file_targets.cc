// Checkpoints, and the data that ops decode.

#include <algorithm>

#include "base/tensor_util.h"
#include "choices.h"
#include "formats/checkpoint.h"
#include "formats/crc32c.h"
#include "formats/files.h"
#include "formats/proto_io.h"
#include "formats/table.h"
#include "ops/evaluate.h"
#include "runnel/proto/example.pb.h"
#include "runnel/proto/tensor_bundle.pb.h"
#include "targets.h"

namespace runnel::fuzz {
namespace {

// Checksums would stop nearly every change at the door. So an input is a letter, and then parts between separators:
// the data file, followed by the index file as it is ('r'), or by the keys and values of a V1 ('1') or V2 index, which
// get the right checksums.
constexpr std::string_view kSeparator = "<>";

std::string_view NextPart(std::string_view& bytes) {
  const std::string_view part = bytes.substr(0, bytes.find(kSeparator));
  bytes.remove_prefix(std::min(part.size() + kSeparator.size(), bytes.size()));
  return part;
}

std::string WithChecksum(std::string_view value, std::string_view data) {
  BundleEntryProto entry;
  const bool parsed = Attempt([&] { Require(ParseBinaryProto(value, entry), "not an entry"); });
  if (!parsed || entry.crc32c() == 0 || entry.dtype() == DT_STRING) return std::string(value);
  entry.set_crc32c(MaskCrc(Crc32c(data.substr(std::min<size_t>(entry.offset(), data.size()), entry.size()))));
  return Serialize(entry);
}

void RunCheckpoint(std::string_view bytes) {
  if (bytes.empty()) return;
  const char form = bytes[0];
  bytes.remove_prefix(1);
  const std::string prefix = JoinPath(ScratchFolder(), form == '1' ? "v1" : "v2");
  const std::string_view data = NextPart(bytes);
  WriteWholeFile(prefix + ".data-00000-of-00001", data);
  AtomicFile index(form == '1' ? prefix : CheckpointIndexPath(prefix));
  if (form == 'r') {
    index.Append(bytes);
  } else {
    Table table;
    while (!bytes.empty()) {
      std::string& value = table[std::string(NextPart(bytes))];
      value = form == '1' ? std::string(NextPart(bytes)) : WithChecksum(NextPart(bytes), data);
    }
    WriteTable(table, index);
  }
  index.Commit();
  Attempt([&] {
    const auto reader = CheckpointReader::Open(prefix);
    for (const auto& entry : reader->entries()) Attempt([&] { Inspect(reader->Read(entry.first)); });
  });
}

std::vector<std::string> CheckpointSeeds() {
  Choices choices("");
  const std::vector<TensorToSave> tensors = {
      {"numbers", choices.Values(DT_FLOAT, {2, 3})},
      {"text", Tensor("some text")},
      {"sliced", choices.Values(DT_INT64, {1, 2}), TensorSlice::Parse("3 2 0,1:-")},
      {"sliced", choices.Values(DT_INT64, {2, 2}), TensorSlice::Parse("3 2 1,2:-")},
  };
  const std::string prefix = JoinPath(ScratchFolder(), "seed");
  WriteCheckpoint(prefix, tensors);
  WriteV1Checkpoint(prefix, tensors);
  const std::string data = ReadWholeFile(prefix + ".data-00000-of-00001") + std::string(kSeparator);
  const auto spelled_out = [&](const std::string& path) {
    std::string parts = data;
    for (const auto& [key, value] : ReadTable(InputFile(path), "a table"))
      parts += Format("{0}{2}{1}{2}", key, value, kSeparator);
    return parts;
  };
  const std::string index = CheckpointIndexPath(prefix);
  return {"r" + data + ReadWholeFile(index), "1" + spelled_out(prefix), "2" + spelled_out(index)};
}

void Evaluate(std::string_view op, const Attrs& attrs, Span<const Tensor> inputs, Span<const DataType> outputs) {
  Attempt([&] {
    for (const Tensor& result : EvaluateOp(op, attrs, inputs, outputs)) Inspect(result);
  });
}

std::string Encode(std::string_view op, const Attrs& attrs, Span<const Tensor> inputs) {
  return EvaluateOp(op, attrs, inputs, {DT_STRING})[0].item<tstring>();
}

// Reads the features "f", "i" and "s" as dense, sparse and ragged ones in turn.
void RunExample(std::string_view bytes) {
  using Types = std::vector<DataType>;
  using Shapes = std::vector<PartialTensorShape>;
  const std::pair<const char*, DataType> features[] = {{"f", DT_FLOAT}, {"i", DT_INT64}, {"s", DT_STRING}};
  const Tensor serialized = Tensor(bytes).Reshaped({1});
  const Tensor none(DT_STRING, {0});
  for (int turn = 0; turn < 3; ++turn) {
    const auto key = [&](int i) { return Tensor(features[(turn + i) % 3].first).Reshaped({1}); };
    const DataType sparse = features[turn].second;
    const DataType dense = features[(turn + 1) % 3].second;
    const DataType ragged = features[(turn + 2) % 3].second;
    const PartialTensorShape shape = {bytes.size() % 2 == 0 ? 2 : -1};
    Evaluate("ParseExampleV2",
             {{"Tdense", Types{dense}},
              {"num_sparse", 1},
              {"sparse_types", Types{sparse}},
              {"ragged_value_types", Types{ragged}},
              {"ragged_split_types", Types{DT_INT32}},
              {"dense_shapes", Shapes{shape}}},
             {serialized, none, key(0), key(1), key(2), Zeros(dense, shape[0] < 0 ? TensorShape() : TensorShape{2})},
             {DT_INT64, sparse, DT_INT64, dense, ragged, DT_INT32});
    Evaluate("ParseSequenceExampleV2",
             {{"Ncontext_sparse", 1},
              {"context_sparse_types", Types{sparse}},
              {"Tcontext_dense", {}},
              {"context_dense_shapes", {}},
              {"context_ragged_value_types", {}},
              {"context_ragged_split_types", {}},
              {"Nfeature_list_sparse", 1},
              {"feature_list_sparse_types", Types{sparse}},
              {"Nfeature_list_dense", 1},
              {"feature_list_dense_types", Types{dense}},
              {"feature_list_dense_shapes", Shapes{{2}}},
              {"feature_list_ragged_value_types", Types{ragged}},
              {"feature_list_ragged_split_types", Types{DT_INT64}}},
             {serialized, none, key(0), none, none, key(0), key(1), key(2), Tensor(true).Reshaped({1})},
             {DT_INT64, sparse, DT_INT64, DT_INT64, sparse, DT_INT64, dense, DT_INT64, ragged, DT_INT64, DT_INT64});
  }
}

std::vector<std::string> ExampleSeeds() {
  SequenceExample example;
  auto& features = *example.mutable_context()->mutable_feature();
  for (int i = 0; i < 2; ++i) {
    features["f"].mutable_float_list()->add_value(0.5);
    features["i"].mutable_int64_list()->add_value(-300);
    features["s"].mutable_bytes_list()->add_value("text");
  }
  const std::string plain = Serialize(example);  // An Example is a SequenceExample without lists.
  for (const auto& [name, feature] : features) {
    *(*example.mutable_feature_lists()->mutable_feature_list())[name].add_feature() = feature;
  }
  return {plain, Serialize(example)};
}

void RunWav(std::string_view bytes) {
  for (const int wanted : {-1, 3}) {
    Evaluate("DecodeWav", {{"desired_channels", wanted}, {"desired_samples", wanted}}, {Tensor(bytes)},
             {DT_FLOAT, DT_INT32});
  }
}

std::vector<std::string> WavSeeds() { return {Encode("EncodeWav", {}, {Zeros(DT_FLOAT, {5, 2}), Tensor(16000)})}; }

void RunImage(std::string_view bytes) {
  constexpr int kChannels[] = {0, 1, 3, 4};
  const DataType type = bytes.size() % 3 == 0 ? DT_UINT16 : DT_UINT8;
  Evaluate("DecodeImage",
           {{"channels", kChannels[bytes.size() % 4]}, {"dtype", type}, {"expand_animations", bytes.size() % 5 != 0}},
           {Tensor(bytes)}, {type});
}

std::vector<std::string> ImageSeeds() {
  using std::string_literals::operator""s;
  // Nothing here writes these two. They have 2x1 and 1x1 pixels.
  std::vector<std::string> seeds = {
      "BM\x3e\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\2\0\0\0\1\0\0\0\1\0\x18\0"s + std::string(24, '\0') + "abcdef  ",
      "GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff!\xf9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"s};
  for (const int64_t channels : {1, 3}) {
    const std::string random = Choices::RandomBytes(32, channels);
    const Tensor image = Choices(random).Values(DT_UINT8, {9, 10, channels});
    seeds.push_back(Encode("EncodePng", {{"compression", 0}}, {image}));
    seeds.push_back(Encode("EncodeJpeg",
                           {{"format", ""},
                            {"quality", 50},
                            {"progressive", channels == 1},
                            {"optimize_size", true},
                            {"chroma_downsampling", true},
                            {"density_unit", "in"},
                            {"x_density", 1},
                            {"y_density", 1},
                            {"xmp_metadata", ""}},
                           {image}));
  }
  return seeds;
}

}  // namespace

const Target kCheckpointTarget{"checkpoint", RunCheckpoint, CheckpointSeeds};
const Target kExampleTarget{"example", RunExample, ExampleSeeds};
const Target kWavTarget{"wav", RunWav, WavSeeds};
const Target kImageTarget{"image", RunImage, ImageSeeds};

}  // namespace runnel::fuzz
