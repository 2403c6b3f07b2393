#include "formats/checkpoint.h"

#include <fstream>
#include <random>
#include <thread>

#include "base/error.h"
#include "formats/crc32c.h"
#include "formats/files.h"
#include "support/temp_folder.h"
#include "support/testing.h"
#include "tensorflow/c/c_api_experimental.h"

namespace runnel::test {
namespace {

class CheckpointTest : public testing::Test {
 protected:
  std::vector<Tensor> Read(Span<const CheckpointReader::Request> requests) {
    return CheckpointReader::Open(prefix)->Read(requests, pool);
  }
  StatusCode CodeOfReading(Span<const CheckpointReader::Request> requests) {
    return Catch([&] { Read(requests); }).code();
  }

  const TempFolder folder;
  const std::string prefix = folder / "model.ckpt";
  const std::string data = prefix + ".data-00000-of-00001";
  ThreadPool pool{3};
};

uint32_t BitwiseCrc32c(std::string_view bytes) {
  uint32_t state = ~0U;
  for (const uint8_t byte : bytes) {
    state ^= byte;
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ ((state & 1) * 0x82f63b78U);
  }
  return ~state;
}

TEST(Crc32cTest, EveryWayOfSummingAgrees) {
  EXPECT_EQ(Crc32c("123456789"), 0xe3069283U);
  std::mt19937 random(1);
  std::string bytes(100000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (int i = 0; i < 20; ++i) {
    const std::string_view all = std::string_view(bytes).substr(i, random() % bytes.size() + 1);
    const size_t cut = random() % all.size();
    EXPECT_EQ(Crc32c(all), BitwiseCrc32c(all));
    EXPECT_EQ(Crc32c(all.substr(cut), Crc32c(all.substr(0, cut))), Crc32c(all));
    EXPECT_EQ(JoinCrc32c(Crc32c(all.substr(0, cut)), Crc32c(all.substr(cut)), all.size() - cut), Crc32c(all));
  }
}

TEST_F(CheckpointTest, BothVersionsKeepEveryKindOfTensor) {
  std::vector<TensorToSave> tensors = {{"large", Random(DT_FLOAT, {700, 1001}, 1)},
                                       {"empty", Tensor(DT_INT64, {0, 3})},
                                       {"half", Random(DT_HALF, {5}, 2)},
                                       {"flags", Vec<bool>({true, false})},
                                       {"words", Vec<tstring>({"", "one", std::string(300, 'x')})}};
  for (const auto write : {WriteV1Checkpoint, WriteCheckpoint}) {
    write(prefix, tensors);
    for (const TensorToSave& tensor : tensors)
      EXPECT_TRUE(SameContents(Read({{tensor.name}})[0], tensor.value)) << tensor.name;
  }
  EXPECT_EQ(CodeOfReading({{"absent"}}), StatusCode::kNotFound);
}

TEST_F(CheckpointTest, SlicesInSeveralShardsAreReadAsAnyOtherSlice) {
  WriteCheckpoint(folder / "a", {{"w", Make<float>({2, 2}, {1, 2, 4, 5}), TensorSlice::Parse("2 3 -:0,2")}});
  WriteCheckpoint(folder / "b", {{"w", Make<float>({2, 1}, {3, 6}), TensorSlice::Parse("2 3 -:2,1")}});
  EXPECT_EQ(Catch([&] { CheckpointReader::Open(folder / "a")->Read("w"); }).code(), StatusCode::kInvalidArgument);
  MergeCheckpoints({folder / "a", folder / "b"}, prefix);
  EXPECT_TRUE(Near(Read({{"w"}})[0], Make<float>({2, 3}, {1, 2, 3, 4, 5, 6})));
  EXPECT_TRUE(Near(Read({{"w", TensorSlice::Parse("2 3 1,1:1,2")}})[0], Make<float>({1, 2}, {5, 6})));
  TryRemove(prefix + ".data-00001-of-00002");
  EXPECT_EQ(CodeOfReading({{"w"}}), StatusCode::kNotFound);
}

TEST_F(CheckpointTest, EqualTensorsShareMemoryAndThoseWithEqualChecksumsDoNot) {
  const Tensor weights = Random(DT_FLOAT, {600000}, 1);
  // Adding the polynomial to a message leaves its checksum as it is.
  const Tensor zeros = Vec<uint8_t>({0, 0, 0, 0, 0});
  const Tensor polynomial = Vec<uint8_t>({0xf1, 0x76, 0xec, 0x05, 0x01});
  ASSERT_EQ(Crc32c(zeros.tensor_data()), Crc32c(polynomial.tensor_data()));
  WriteCheckpoint(prefix, {{"a", weights}, {"b", weights}, {"c", zeros}, {"d", polynomial}});
  const std::vector<Tensor> read = Read({{"a"}, {"b"}, {"c"}, {"d"}});
  EXPECT_TRUE(read[0].SharesBufferWith(read[1]));
  EXPECT_TRUE(SameContents(read[1], weights));
  EXPECT_TRUE(SameContents(read[2], zeros));
  EXPECT_TRUE(SameContents(read[3], polynomial));
}

TEST_F(CheckpointTest, NoDamagedByteGoesUnnoticed) {
  const Tensor numbers = Vec<float>({1, 2});
  const Tensor words = Vec<tstring>({"a", "bc"});
  WriteCheckpoint(prefix, {{"a", numbers}, {"copy", numbers}, {"words", words}});
  for (const std::string& path : {data, prefix + ".index"}) {
    const std::string sound = ReadWholeFile(path);
    for (size_t i = 0; i < sound.size(); ++i) {
      std::string damaged = sound;
      damaged[i] ^= 0x10;
      std::ofstream(path) << damaged;
      std::vector<Tensor> read;
      const Status status = Catch([&] { read = Read({{"a"}, {"copy"}, {"words"}}); });
      // An index has padding and an unused block.
      if (status.ok() && path != data) {
        EXPECT_TRUE(SameContents(read[0], numbers) && SameContents(read[1], numbers) && SameContents(read[2], words));
      } else {
        EXPECT_EQ(status.code(), StatusCode::kDataLoss) << path << " " << i;
      }
    }
    std::ofstream(path) << sound;
  }
}

TEST_F(CheckpointTest, OpsWriteWhatTheCApiReads) {
  const Tensor weights = Random(DT_DOUBLE, {2, 3}, 1);
  const std::vector<Argument> place = {Tensor(prefix), Vec<tstring>({"w"}), Vec<tstring>({""})};
  RunOps("SaveV2", {place[0], place[1], place[2], std::vector{weights}});
  EXPECT_TRUE(Near(RunOp("RestoreV2", place, {{"dtypes", std::vector{DT_DOUBLE}}}), weights, 0));
  EXPECT_EQ(CodeOf("RestoreV2", place, {{"dtypes", std::vector{DT_FLOAT}}}), StatusCode::kInvalidArgument);

  TF_CheckpointReader* reader = TF_NewCheckpointReader(prefix.c_str(), nullptr);
  ASSERT_EQ(TF_CheckpointReaderSize(reader), 1);
  EXPECT_STREQ(TF_CheckpointReaderGetVariable(reader, 0), "w");
  EXPECT_EQ(TF_CheckpointReaderGetVariableDataType(reader, "w"), TF_DOUBLE);
  int64_t dims[2] = {};
  TF_CheckpointReaderGetVariableShape(reader, "w", dims, 2, nullptr);
  EXPECT_EQ(dims[1], 3);
  TF_Tensor* tensor = TF_CheckpointReaderGetTensor(reader, "w", nullptr);
  EXPECT_EQ(static_cast<double*>(TF_TensorData(tensor))[5], weights.base<double>()[5]);
  TF_DeleteTensor(tensor);
  TF_DeleteCheckpointReader(reader);
}

TEST(CheckpointReplacing, AnOpenReaderKeepsItsSave) {
  const TempFolder folder;
  WriteCheckpoint(folder / "c", {{"a", Tensor(1)}, {"b", Tensor(1)}});
  const auto reader = CheckpointReader::Open(folder / "c");
  EXPECT_TRUE(reader->IsCurrent());
  WriteCheckpoint(folder / "c", {{"a", Tensor(2)}, {"b", Tensor(2)}});
  EXPECT_FALSE(reader->IsCurrent());
  EXPECT_TRUE(Near(reader->Read("b"), Tensor(1)));
  EXPECT_TRUE(Near(CheckpointReader::Open(folder / "c")->Read("b"), Tensor(2)));
}

TEST(CheckpointReplacing, TheRestoreOpsOfOneRunReadOneSave) {
  const TempFolder folder;
  const auto save = [&](int value) { WriteCheckpoint(folder / "c", {{"a", Tensor(value)}}); };
  save(0);
  TestGraph g;
  const std::string prefix = g.Constant(Tensor(folder / "c"));
  const std::string key = g.Constant(Vec<tstring>({"a"}));
  const std::string whole = g.Constant(Vec<tstring>({""}));
  const Attrs ints = {{"dtypes", std::vector{DT_INT32}}};
  std::vector<std::string> reads;
  for (int i = 0; i < 50; ++i) reads.push_back(g.Op("RestoreV2", {prefix, key, whole}, ints));
  {
    const std::jthread saver([&](const std::stop_token& stop) {
      for (int value = 1; !stop.stop_requested(); ++value) save(value);
    });
    for (int run = 0; run < 200; ++run) {
      const std::vector<Tensor> values = g.Run({}, reads);
      ASSERT_TRUE(std::ranges::all_of(values, [&](const Tensor& value) { return SameContents(value, values[0]); }));
    }
  }
  // What the run itself saves is seen.
  const std::string write = g.Op("SaveV2", {prefix, key, whole, std::vector{g.Constant(Tensor(-1))}}, {}, {reads[0]});
  EXPECT_TRUE(Near(g.Fetch(g.Op("RestoreV2", {prefix, key, whole}, ints, {write})), Tensor(-1)));
}

TEST_F(CheckpointTest, NamesThePrefixWhenGivenAFile) {
  WriteCheckpoint(prefix, {{"w", Tensor(1.0F)}});
  const Status status = Catch([&] { CheckpointReader::Open(data); });
  EXPECT_NE(status.message().find("give its prefix, '" + prefix + "'"), std::string::npos) << status;
}

}  // namespace
}  // namespace runnel::test
