#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "api/c/client.h"
#include "formats/checkpoint.h"
#include "formats/files.h"
#include "runnel/proto/meta_graph.pb.h"
#include "support/temp_folder.h"

namespace runnel::test {
namespace {

constexpr const char* kTags[] = {"serve"};
constexpr const char* kData = "variables/variables.data-00000-of-00001";
constexpr const char* kIndex = "variables/variables.index";

// Starts with a model of y = 3x + 0.5 in `model`.
class SavedModelTest : public CApiTest {
 protected:
  SavedModelTest() {
    MakeFolders(model / "assets");
    WriteWholeFile(model / "assets/bias.txt", "0.5");
    WriteWholeFile(model / "saved_model.pbtxt", text);
    const auto objects =
        FromText<TrackableObjectGraph>("nodes {} nodes { attributes { name: 'VARIABLE_VALUE' checkpoint_key: 'w' } }");
    WriteCheckpoint(model / "variables/variables",
                    {{"w", Tensor(3.0F)}, {"_CHECKPOINTABLE_OBJECT_GRAPH", Tensor(Serialize(objects))}});
  }

  void Load(const std::string& folder, TF_Buffer* meta_graph = nullptr) {
    graph = TF_NewGraph();
    session = TF_LoadSessionFromSavedModel(options, nullptr, folder.c_str(), kTags, 1, graph, meta_graph, status);
  }

  void SetKernel(float value) {
    if (Find("set").oper == nullptr) Add(graph, "AssignVariableOp", "set", {Find("Variable"), Find("x")});
    Run("^set", {value});
  }

  Floats Call(const char* signature, const char* key, float x) {
    const CTensor value = FloatTensor({x}, true);
    TF_Tensor* tensor = value;
    RunnelRunSignature(session, signature, &key, &tensor, 1, nullptr, &tensor, 1, nullptr, status);
    return FloatsOf(CTensor(tensor));
  }

  const std::string text = ReadWholeFile("tests/api/c/keras3_model.pbtxt");
  const TempFolder model;
  const TempFolder copy;
};

TEST_F(SavedModelTest, BindsCapturedVariablesAndNeedsNoFilesAfterwards) {
  const CBuffer meta_graph = TF_NewBuffer();
  RunnelConfineFiles(options, nullptr);
  Load(model.path(), meta_graph);
  ASSERT_TRUE(Gave(TF_OK));
  EXPECT_EQ(FromBuffer<MetaGraphDef>(meta_graph).graph_def().library().function_size(), 2);
  std::filesystem::resize_file(model / kData, 0);
  std::filesystem::remove_all(model.path());
  EXPECT_EQ(Run("y", {2}), Floats{6.5});
  SetKernel(10);
  EXPECT_EQ(Run("y", {2}), Floats{20.5});
}

TEST_F(SavedModelTest, RunsARestoreOpThatDoesMoreThanCopy) {
  std::string changed = text;
  changed.replace(changed.find("Identity"), 8, "Neg");
  changed.replace(changed.find("value:output"), 12, "value:y");
  WriteWholeFile(model / "saved_model.pbtxt", changed);
  Load(model.path());
  ASSERT_TRUE(Gave(TF_OK));
  Add(graph, "ReadVariableOp", "restored", {Find("Variable")});
  EXPECT_EQ(Run("restored"), Floats{-3});
  EXPECT_EQ(Run("y", {2}), Floats{6.5});
}

TEST_F(SavedModelTest, TakesTextWithABomAndCrlf) {
  std::string windows = "\xef\xbb\xbf";
  for (const char c : text) windows += c == '\n' ? std::string("\r\n") : std::string(1, c);
  WriteWholeFile(model / "saved_model.pbtxt", windows);
  Load(model.path() + "/");
  EXPECT_EQ(Run("y", {2}), Floats{6.5});
}

TEST_F(SavedModelTest, RunsBySignature) {
  Load(model.path());
  EXPECT_EQ(Call(nullptr, "in", 2), Floats{6.5});
  Call("other", "in", 2);
  EXPECT_TRUE(Gave(TF_NOT_FOUND, "it has 'serving_default'"));
  Call("serving_default", "x", 2);
  EXPECT_TRUE(Gave(TF_INVALID_ARGUMENT, "it has 'in'"));
  int count = 0;
  const RunnelSignature* signatures = RunnelSignatures(session, &count);
  ASSERT_EQ(count, 1);
  EXPECT_EQ(RunnelFindSignature(session, nullptr, status), signatures);
  EXPECT_STREQ(signatures->outputs[0].key, "out");
  EXPECT_EQ(signatures->outputs[0].output.oper, Find("y").oper);
}

TEST_F(SavedModelTest, LoadsFromMemory) {
  const char* const names[] = {"saved_model.pbtxt", "assets/bias.txt", kData, kIndex};
  std::string contents[4];
  std::vector<RunnelFile> files;
  for (const char* name : names) {
    const std::string& bytes = contents[files.size()] = ReadWholeFile(model / name);
    files.push_back({name, bytes.data(), bytes.size()});
  }
  RunnelConfineFiles(options, nullptr);
  RunnelLoadSessionFromMemory(options, nullptr, files.data(), 3, kTags, 1, graph, nullptr, status);
  EXPECT_TRUE(Gave(TF_NOT_FOUND, "variables.index"));
  session = RunnelLoadSessionFromMemory(options, nullptr, files.data(), 4, kTags, 1, graph, nullptr, status);
  ASSERT_TRUE(Gave(TF_OK));
  for (std::string& bytes : contents) bytes.assign(bytes.size(), 'x');
  EXPECT_EQ(Run("y", {2}), Floats{6.5});
  RunnelSaveModel(session, copy.path().c_str(), nullptr, 0, status);
  EXPECT_EQ(ReadWholeFile(copy / "assets/bias.txt"), "0.5");
}

TEST_F(SavedModelTest, SaysWhatIsWrongWithEachFile) {
  Load(model.path());
  RunnelSaveModel(session, copy.path().c_str(), nullptr, 0, status);
  for (const char* name : {"saved_model.pb", kData, kIndex}) {
    SCOPED_TRACE(name);
    const std::string sound = ReadWholeFile(copy / name);
    const auto load_with = [&](const std::string& contents) {
      WriteWholeFile(copy / name, contents);
      Load(copy.path());
      EXPECT_TRUE(Gave(TF_DATA_LOSS, name));
    };
    load_with("");
    EXPECT_TRUE(Gave(TF_DATA_LOSS, "empty"));
    load_with(sound.substr(0, sound.size() / 2));
    EXPECT_TRUE(Gave(TF_DATA_LOSS, "truncated"));
    load_with("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
    EXPECT_TRUE(Gave(TF_DATA_LOSS, "git lfs pull"));
    load_with(static_cast<char>(sound[0] ^ 7) + sound.substr(1));
    TryRemove(copy / name);
    Load(copy.path());
    EXPECT_TRUE(Gave(TF_NOT_FOUND, name));
    EXPECT_EQ(Find("x").oper, nullptr);
    WriteWholeFile(copy / name, sound);
  }
}

TEST_F(SavedModelTest, SaysWhatElseItWasGiven) {
  const char* const train = "train";
  TF_LoadSessionFromSavedModel(options, nullptr, model.path().c_str(), &train, 1, graph, nullptr, status);
  EXPECT_TRUE(Gave(TF_NOT_FOUND, "load it with { serve }"));
  for (const auto& [name, head] :
       {std::pair("m.keras", "PK\3\4"), {"m.h5", "\x89HDF\r\n"}, {"m.tflite", "....TFL3"}, {"m.onnx", "\x08\x07"}}) {
    WriteWholeFile(copy / name, head);
    Load(copy / name);
    EXPECT_TRUE(Gave(TF_NOT_FOUND, "export"));
  }
  WriteWholeFile(model / "saved_model.pbtxt", "meta_graphs {\n  graph_def {\n    node { name: 3 }");
  Load(model.path());
  EXPECT_TRUE(Gave(TF_DATA_LOSS, "saved_model.pbtxt:3:"));
}

TEST_F(SavedModelTest, SavesWhatWasLoadedAndChanged) {
  Load(model.path());
  SetKernel(10);
  const RunnelKeyedOutput input{"value", Find("x")};
  const RunnelKeyedOutput output{"result", Add(graph, "Neg", "negated", {Find("y")})};
  const RunnelSignature negated{"negated", &input, 1, &output, 1};
  RunnelSaveModel(session, model.path().c_str(), &negated, 1, status);
  ASSERT_TRUE(Gave(TF_OK));
  EXPECT_FALSE(PathExists(model / "saved_model.pbtxt"));
  Load(model.path());
  EXPECT_EQ(Call(nullptr, "in", 2), Floats{20.5});
  EXPECT_EQ(Call("negated", "value", 2), Floats{-20.5});
}

TEST_F(SavedModelTest, SavesTablesAndRefusesWhatCouldNotRun) {
  Import(R"(node { name: "table" op: "MutableHashTableV2" attr { key: "key_dtype" value { type: DT_STRING } }
                   attr { key: "value_dtype" value { type: DT_FLOAT } } }
            node { name: "unset" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "shape" value { shape {} } } })");
  const TF_Output x = Add(graph, "Placeholder", "x");
  const TF_Output key = Add(graph, "AsString", "key", {x});
  Add(graph, "LookupTableInsertV2", "insert", {Find("table"), key, Constant(graph, "seven", 7)});
  const RunnelKeyedOutput input{"in", x};
  RunnelKeyedOutput output{"out", Find("unset")};
  RunnelSignature signature{nullptr, &input, 0, &output, 1};
  Run("^insert", {1});
  RunnelSaveModel(session, copy.path().c_str(), &signature, 1, status);
  EXPECT_TRUE(Gave(TF_FAILED_PRECONDITION, "'unset'"));
  output.output = Add(graph, "LookupTableFindV2", "find", {Find("table"), key, x});
  RunnelSaveModel(session, copy.path().c_str(), &signature, 1, status);
  EXPECT_TRUE(Gave(TF_INVALID_ARGUMENT, "'x'"));
  signature.num_inputs = 1;
  RunnelSaveModel(session, copy.path().c_str(), &signature, 1, status);
  ASSERT_TRUE(Gave(TF_OK));
  Load(copy.path());
  EXPECT_EQ(Call(nullptr, "in", 1), Floats{7});
  EXPECT_EQ(Call(nullptr, "in", 2), Floats{2});
}

TEST_F(SavedModelTest, AFailedSaveLeavesTheEarlierModel) {
  WriteWholeFile(model / "notes.txt", "mine");
  Load(model.path());
  SetKernel(10);
  // The checkpoint fits under this limit, and the graph does not.
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{512, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  RunnelSaveModel(session, model.path().c_str(), nullptr, 0, status);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(Gave(TF_OUT_OF_RANGE, "saved_model.pb"));
  EXPECT_TRUE(MatchingPaths(model / ".partial*").empty());

  const CSession trained = std::move(session);
  Load(model.path());
  EXPECT_EQ(Run("y", {2}), Floats{6.5});
  RunnelSaveModel(trained, model.path().c_str(), nullptr, 0, status);
  Load(model.path());
  EXPECT_EQ(Run("y", {2}), Floats{20.5});
  EXPECT_EQ(ReadWholeFile(model / "notes.txt"), "mine");
}

}  // namespace
}  // namespace runnel::test
