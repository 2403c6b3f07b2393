// The option that keeps a model's file ops inside one folder. Everything here lies in the test's own folder.

#include <unistd.h>

#include "formats/checkpoint.h"
#include "formats/files.h"
#include "safety/support.h"
#include "support/temp_folder.h"

namespace runnel::test {
namespace {

// Each way for a graph to open the file or checkpoint `path`.
std::vector<std::string> AddFileOps(TestGraph& g, const std::string& path, const std::string& inside) {
  const auto text = [&](const std::string& value) { return g.Constant(Tensor(value)); };
  const auto texts = [&](const std::string& value) { return g.Constant(Tensor(value).Reshaped({1})); };
  const auto ints = [&](const Dims& values) { return g.Constant(IntVector(values, DT_INT64)); };
  const std::string file = text(path);
  const std::vector<std::string> values = {g.Constant(Zeros(DT_FLOAT, {1, 1}))};
  const std::string table = g.Op("HashTableV2", {}, {{"key_dtype", DT_STRING}, {"value_dtype", DT_INT64}});
  const Attrs remapping = {{"new_vocab_offset", 0}, {"num_new_vocab", 1}};
  return {
      g.Op("ReadFile", {file}),
      g.Op("MatchingFiles", {file}),
      g.Op("InitializeTableFromTextFileV2", {table, file}, {{"key_index", -2}, {"value_index", -1}}),
      g.Op("GenerateVocabRemapping", {file, text(inside)}, remapping),
      g.Op("GenerateVocabRemapping", {text(inside), file}, remapping),
      g.Op("FixedUnigramCandidateSampler", {g.Constant(Zeros(DT_INT64, {1, 1}))},
           {{"num_true", 1}, {"num_sampled", 1}, {"unique", false}, {"range_max", 1}, {"vocab_file", path}}),
      g.Op("RestoreV2", {file, texts("w"), texts("")}, {{"dtypes", std::vector{DT_FLOAT}}}),
      g.Op("Restore", {file, text("w")}, {{"dt", DT_FLOAT}}),
      g.Op("LoadAndRemapMatrix", {file, text("w"), ints({0}), ints({}), g.Constant(Tensor(DT_FLOAT, {0}))},
           {{"num_rows", 1}, {"num_cols", 1}}),
      g.Op("SaveV2", {file, texts("w"), texts(""), values}),
      g.Op("MergeV2Checkpoints", {texts(path), text(inside + "2")}),
      g.Op("MergeV2Checkpoints", {texts(inside + "2"), file}),
      g.Op("Save", {file, texts("w"), values}),
      g.Op("WriteFile", {file, text("overwritten")}),
      g.Op("PrintV2", {text("printed")}, {{"output_stream", "file://" + path}}),
  };
}

class Confinement : public testing::Test {
 protected:
  Confinement() {
    for (const char* name : {"model/data", "model2/data"}) {
      WriteCheckpoint(top_ / name, {{"w", Zeros(DT_FLOAT, {1, 1})}});
      WriteWholeFile(top_ / name, "7\n");
    }
  }

  CSession Confined(TestGraph& g) const {
    const std::string root = top_ / "model";
    return {SerializedGraph(g), [&](TF_SessionOptions* options) { RunnelConfineFiles(options, root.c_str()); }};
  }
  void Link(const std::string& name, const std::string& target) const {
    ASSERT_EQ(symlink((top_ / target).c_str(), (top_ / name).c_str()), 0);
  }

  const TempFolder top_;
};

TEST_F(Confinement, AllowsEveryOpInside) {
  TestGraph g;
  const std::vector<std::string> ops = AddFileOps(g, top_ / "model/data", top_ / "model/data");
  const CSession session = Confined(g);
  for (const std::string& op : ops) EXPECT_TRUE(Says(session.Try(op), StatusCode::kOk));
}

TEST_F(Confinement, DeniesEveryOpOutsideHoweverThePathIsSpelled) {
  Link("model/door", "model2");
  Link("model/alias", "model2/data");
  Link("model/dangling", "model2/new");
  const std::vector<std::string> before = MatchingPaths(top_ / "model2/*");
  for (const std::string& path :
       {top_ / "model2/data", top_ / "model/../model2/data", top_ / "model/door/data", top_ / "model/alias",
        top_ / "model/dangling", top_ / "model/none/../door/data", "file://" + top_ / "model2/data"}) {
    TestGraph g;
    const std::vector<std::string> ops = AddFileOps(g, path, top_ / "model/data");
    const CSession session = Confined(g);
    for (const std::string& op : ops)
      EXPECT_TRUE(Says(session.Try(op), StatusCode::kPermissionDenied)) << op << " " << path;
  }
  EXPECT_EQ(MatchingPaths(top_ / "model2/*"), before);
  EXPECT_EQ(ReadWholeFile(top_ / "model2/data"), "7\n");
}

TEST_F(Confinement, CoversTheFilesThatAPrefixOrPatternStandsFor) {
  Link("model/door", "model2");
  Link("model/linked.index", "model2/data.index");
  Link("model/linked.data-00000-of-00001", "model2/data.data-00000-of-00001");
  TestGraph g;
  const auto texts = [&](const std::string& value) { return g.Constant(Tensor(value).Reshaped({1})); };
  const std::string ops[] = {
      g.Op("MatchingFiles", {texts(top_ / "model/d?or/*")}),
      g.Op("RestoreV2", {g.Constant(Tensor(top_ / "model/linked")), texts("w"), texts("")},
           {{"dtypes", std::vector{DT_FLOAT}}}),
      // The folder itself, as a prefix, would put files beside it.
      g.Op("SaveV2", {g.Constant(Tensor(top_ / "model")), texts("w"), texts(""), std::vector{g.Constant(Tensor(1))}}),
  };
  const CSession session = Confined(g);
  for (const std::string& op : ops) EXPECT_TRUE(Says(session.Try(op), StatusCode::kPermissionDenied)) << op;
}

}  // namespace
}  // namespace runnel::test
