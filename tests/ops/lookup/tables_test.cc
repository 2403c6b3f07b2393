#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <random>

#include "support/state.h"

namespace runnel::test {
namespace {

const Attrs kTextToId = {{"key_dtype", DT_STRING}, {"value_dtype", DT_INT64}};

Tensor Lookup(TestGraph& g, const std::string& table, const Tensor& keys) {
  return g.Fetch(g.Op("LookupTableFindV2", {table, g.Constant(keys), g.Constant(Tensor(int64_t{-1}))}));
}

Tensor KeyTensor(const Dims& ids, DataType type) {
  if (type != DT_STRING) return IntVector(ids, type);
  Tensor keys(DT_STRING, {static_cast<int64_t>(ids.size())});
  for (size_t i = 0; i < ids.size(); ++i)
    keys.base<tstring>()[i] = std::string(ids[i] & 31, 'x') + Format("{}", ids[i]);
  return keys;
}

void CompareWithMap(bool dense, DataType type) {
  TestGraph g({.threads = 3});
  Attrs attrs = {{"key_dtype", type}, {"value_dtype", DT_INT64}};
  if (dense) attrs.Set("initial_num_buckets", 4);
  const auto marker = [&](int64_t id) { return g.Constant(KeyTensor({id}, type).Reshaped({})); };
  const std::string table =
      dense ? g.Op("MutableDenseHashTableV2", {marker(-1), marker(-2)}, attrs) : g.Op("MutableHashTableV2", {}, attrs);
  const std::string keys = g.Placeholder(type);
  const std::string values = g.Placeholder(DT_INT64);
  const std::string insert = g.Op("LookupTableInsertV2", {table, keys, values});
  const std::string remove = g.Op("LookupTableRemoveV2", {table, keys});
  const std::string find = g.Op("LookupTableFindV2", {table, keys, g.Constant(Tensor(int64_t{-1}))});
  const std::string size = g.Op("LookupTableSizeV2", {table});
  const std::string saved = g.Op("LookupTableExportV2", {table}, {{"Tkeys", type}, {"Tvalues", DT_INT64}});
  const std::string restore = g.Op("LookupTableImportV2", {table, saved, saved + ":1"});

  std::mt19937 random(1);
  std::map<int64_t, int64_t> model;
  for (int round = 0; round < 60; ++round) {
    Dims ids(random() % 1500);
    Dims numbers(ids.size());
    Dims expected(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      ids[i] = static_cast<int64_t>(random() % 2000 * 64);
      numbers[i] = static_cast<int64_t>(random());
      expected[i] = model.contains(ids[i]) ? model[ids[i]] : -1;
    }
    const Tensor fed = KeyTensor(ids, type);
    ASSERT_TRUE(Near(g.Run({{keys, fed}}, {find})[0], IntVector(expected, DT_INT64))) << round;
    if (round % 3 == 2) {
      g.Run({{keys, fed}}, {}, {remove});
      for (const int64_t id : ids) model.erase(id);
    } else {
      g.Run({{keys, fed}, {values, IntVector(numbers, DT_INT64)}}, {}, {insert});
      for (size_t i = 0; i < ids.size(); ++i) model[ids[i]] = numbers[i];
    }
    if (round % 7 == 0) RunTarget(g, restore);
    ASSERT_EQ(ScalarInt(g.Fetch(size)), model.size()) << round;
  }
}

TEST(Tables, BehaveLikeAMap) {
  for (const bool dense : {false, true}) {
    for (const DataType type : {DT_INT32, DT_INT64, DT_STRING}) CompareWithMap(dense, type);
  }
}

TEST(Tables, DenseBucketsLieAsInTensorFlowsCheckpoints) {
  TestGraph g;
  const std::string table = g.Op("MutableDenseHashTableV2", {g.Constant(Tensor("")), g.Constant(Tensor("$"))},
                                 {{"value_dtype", DT_INT64}, {"initial_num_buckets", 4}});
  const Tensor keys = Vec<tstring>({"apple", "pear", "a much longer key", "fig", "12345678"});
  RunTarget(g, g.Op("LookupTableInsertV2", {table, g.Constant(keys), g.Constant(Vec<int64_t>({1, 2, 3, 4, 5}))}));
  const std::string saved = g.Op("LookupTableExportV2", {table}, {{"Tkeys", DT_STRING}, {"Tvalues", DT_INT64}});
  EXPECT_TRUE(Near(g.Fetch(saved + ":1"), Make<int64_t>({8, 1}, {0, 0, 1, 4, 3, 2, 0, 5})));
}

TEST(Tables, ReadOnlyTablesAreInitializedOnce) {
  TestGraph g;
  const std::string table = g.Op("HashTableV2", {}, kTextToId);
  const auto initialize = [&](const Tensor& keys, const Tensor& values) {
    return StatusOfRun(g, g.Op("InitializeTableV2", {table, g.Constant(keys), g.Constant(values)})).code();
  };
  EXPECT_EQ(initialize(Vec<tstring>({"a", "a"}), Vec<int64_t>({1, 2})), StatusCode::kFailedPrecondition);
  EXPECT_EQ(Catch([&] { Lookup(g, table, Tensor("a")); }).code(), StatusCode::kFailedPrecondition);
  EXPECT_EQ(initialize(Vec<tstring>({"a", "b"}), Vec<int64_t>({1, 2})), StatusCode::kOk);
  EXPECT_EQ(initialize(Vec<tstring>({"a", "b"}), Vec<int64_t>({1, 2})), StatusCode::kOk);
  EXPECT_EQ(initialize(Vec<tstring>({"c"}), Vec<int64_t>({1})), StatusCode::kFailedPrecondition);
  EXPECT_TRUE(Near(Lookup(g, table, Vec<tstring>({"b", "c"})), Vec<int64_t>({2, -1})));
  EXPECT_EQ(Lookup(g, table, Tensor(DT_STRING, {0, 3})).shape(), TensorShape({0, 3}));
}

class VocabularyFile : public testing::Test {
 protected:
  ~VocabularyFile() override { std::remove(path_.c_str()); }

  // The ids of "one", "two words" and "three" in a table made from this file.
  Tensor Ids(const std::string& contents, const Attrs& attrs = {{"key_index", -2}, {"value_index", -1}}) {
    std::ofstream(path_, std::ios::binary) << contents;
    TestGraph g;
    const std::string table = g.Op("HashTableV2", {}, kTextToId);
    RunTarget(g, g.Op("InitializeTableFromTextFileV2", {table, g.Constant(Tensor(path_))}, attrs));
    return Lookup(g, table, Vec<tstring>({"one", "two words", "three"}));
  }

  void ExpectRefused(const std::string& contents, const std::string& cause,
                     const Attrs& attrs = {{"key_index", -2}, {"value_index", -1}}) {
    const std::string message(Catch([&] { Ids(contents, attrs); }).message());
    EXPECT_NE(message.find(path_), std::string::npos) << message;
    EXPECT_NE(message.find(cause), std::string::npos) << message;
  }

  const std::string path_ = Format("{}my vocabulary {}.txt", testing::TempDir(), getpid());
};

TEST_F(VocabularyFile, LinesEndInLfOrCrlf) {
  for (const char* contents : {"one\ntwo words\nthree\n", "one\ntwo words\nthree", "one\r\ntwo words\r\nthree\r\n"}) {
    EXPECT_TRUE(Near(Ids(contents), Vec<int64_t>({0, 1, 2}))) << contents;
  }
}

TEST_F(VocabularyFile, EveryOtherByteBelongsToItsEntry) {
  EXPECT_TRUE(Near(Ids("\xef\xbb\xbfone\ntwo words\r\r\nthree\n"), Vec<int64_t>({-1, -1, 2})));
  EXPECT_TRUE(Near(Ids("one\rtwo words\rthree\r"), Vec<int64_t>({-1, -1, -1})));
  for (const std::string first : {"ID1-TFL3", "PK\3\4", "\x1f\x8b", "\xff\xfe", "version https://git-lfs"}) {
    EXPECT_TRUE(Near(Ids(first + "\none\n"), Vec<int64_t>({1, -1, -1}))) << first;
  }
}

TEST_F(VocabularyFile, TheOffsetAlsoShiftsAColumnOfInt32) {
  std::ofstream(path_) << "one\t1\n";
  TestGraph g;
  const std::string table = g.Op("HashTableV2", {}, {{"key_dtype", DT_STRING}, {"value_dtype", DT_INT32}});
  RunTarget(g, g.Op("InitializeTableFromTextFileV2", {table, g.Constant(Tensor(path_))},
                    {{"key_index", 0}, {"value_index", 1}, {"offset", 5}}));
  EXPECT_TRUE(
      Near(g.Fetch(g.Op("LookupTableFindV2", {table, g.Constant(Tensor("one")), g.Constant(Tensor(-1))})), Tensor(6)));
}

TEST_F(VocabularyFile, TakesColumnsAnOffsetAndASize) {
  EXPECT_TRUE(Near(Ids("7,one\r\n 8 ,three\r\n", {{"key_index", 1}, {"value_index", 0}, {"delimiter", ","}}),
                   Vec<int64_t>({7, -1, 8})));
  EXPECT_TRUE(
      Near(Ids("one\ntwo words\nthree", {{"key_index", -2}, {"value_index", -1}, {"vocab_size", 2}, {"offset", 5}}),
           Vec<int64_t>({5, 6, -1})));
}

TEST_F(VocabularyFile, SaysWhatIsWrong) {
  ExpectRefused("", "has no entries");
  ExpectRefused("one\n\nthree\n", "line 2");
  ExpectRefused("one\none\n", "two values");
  ExpectRefused("one\n\n", "line 2");
  ExpectRefused("one\t1\nthree\tx\n", "line 2", {{"key_index", 0}, {"value_index", 1}});
  ExpectRefused("one\t1\nthree\n", "columns", {{"key_index", 0}, {"value_index", 1}});
  ExpectRefused("one\n", "vocab_size", {{"key_index", -2}, {"value_index", -1}, {"vocab_size", 2}});
}

TEST_F(VocabularyFile, RemapsOntoAnother) {
  std::ofstream(path_) << "a\nb\nc\nd\n";
  const std::vector<Tensor> results = RunOps("GenerateVocabRemapping", {Tensor(path_), Tensor(path_)},
                                             {{"new_vocab_offset", 1}, {"num_new_vocab", 3}, {"old_vocab_size", 3}});
  EXPECT_TRUE(Near(results[0], Vec<int64_t>({1, 2, -1})));
  EXPECT_EQ(ScalarInt(results[1]), 2);
}

}  // namespace
}  // namespace runnel::test
