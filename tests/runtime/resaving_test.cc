// Saving a model that was loaded, and loading one that is being saved.

#include <fcntl.h>

#include <deque>
#include <filesystem>
#include <thread>

#include "formats/checkpoint.h"
#include "formats/files.h"
#include "formats/proto_io.h"
#include "runnel/extensions.h"
#include "runnel/proto/saved_model.pb.h"
#include "runtime/graph_text.h"
#include "support/temp_folder.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

using namespace text;

// Adds a variable, and the node NAME/restore that reads it from `key`.
void AddVariable(Names& nodes, const std::string& name, const std::string& key) {
  const auto strings = [&](const char* suffix, const std::string& text) {
    nodes.push_back(
        Literal(name + suffix, "STRING", Format("tensor_shape {{ dim {{ size: 1 }} }} string_val: '{}'", text)));
    return name + suffix;
  };
  const Names inputs = {"prefix", strings("/key", key), strings("/slice", "")};
  nodes.insert(
      nodes.end(),
      {Handle(name), text::Node(name + "/stored", "RestoreV2", inputs, {{"dtypes", Types({"FLOAT"})}}),
       Access(name + "/restore", "AssignVariableOp", {name, name + "/stored"}),
       Access(name + "/set", "AssignVariableOp", {name, "x"}), Access(name + "/read", "ReadVariableOp", {name})});
}

std::string MetaGraph(const std::string& tag, const AttrTexts& variables, const std::string& more = "") {
  Names nodes = {Input("x"), text::Node("prefix", "Placeholder", {}, {{"dtype", "type: DT_STRING"}})};
  Names restores;
  for (const auto& [name, key] : variables) {
    AddVariable(nodes, name, key);
    restores.push_back("^" + name + "/restore");
  }
  nodes.push_back(text::Node("restore", "NoOp", restores, {}));
  return Format(
      "meta_graphs {{ meta_info_def {{ tags: '{}' }} graph_def {{ {} }} "
      "saver_def {{ filename_tensor_name: 'prefix:0' restore_op_name: 'restore' }} {} }}",
      tag, text::Graph(nodes), more);
}

template <class Message>
Message Parsed(const std::string& text) {
  Message message;
  ParseTextProto(text, message, "the text");
  return message;
}

SavedModel ModelIn(const TempFolder& folder) {
  SavedModel model;
  ReadBinaryProtoFile(folder / "saved_model.pb", model);
  return model;
}

struct Loaded {
  explicit Loaded(const TempFolder& folder, const std::string& tag = "serve") {
    ThrowIfError(LoadSavedModel({}, {}, folder.path(), {tag}, &bundle));
  }
  float Fetch(const std::string& tensor) const {
    std::vector<Tensor> results;
    ThrowIfError(bundle.session->Run({}, {tensor}, {}, &results));
    return results[0].item<float>();
  }
  void Set(const std::string& variable, float value) const {
    ThrowIfError(bundle.session->Run({{"x", Tensor(value)}}, {}, {variable + "/set"}, nullptr));
  }
  void Extend(const Names& nodes) const { ThrowIfError(bundle.session->Extend(Parsed<GraphDef>(text::Graph(nodes)))); }
  void NewVariable(const std::string& name, float value) const {
    Extend({Handle(name), Access(name + "/set", "AssignVariableOp", {name, "x"}),
            Access(name + "/read", "ReadVariableOp", {name})});
    Set(name, value);
  }
  void Save(const TempFolder& folder, const std::vector<Signature>& signatures = {}) const {
    ThrowIfError(SaveModel(*bundle.session, folder.path(), signatures));
  }

  SavedModelBundle bundle;
};

class Resaving : public testing::Test {
 protected:
  void Write(const std::string& name, const std::string& contents) const {
    MakeFolders(FolderOf(model_ / name));
    WriteWholeFile(model_ / name, contents);
  }

  void WriteTwoGraphs() const {
    Write("saved_model.pb", Serialize(Parsed<SavedModel>(MetaGraph("train", {{"w", "weight"}, {"slot", "slot"}}) +
                                                         MetaGraph("serve", {{"w", "weight"}}))));
    WriteCheckpoint(model_ / "variables/variables", {{"weight", Tensor(1.0F)}, {"slot", Tensor(2.0F)}});
  }

  // With an object graph, and with a field that has no name at each level.
  SavedModel WriteObjects() const {
    auto model = Parsed<SavedModel>(MetaGraph("serve", {{"w", "weight"}}, R"(object_graph_def {
        nodes { children { node_id: 1 local_name: "w" } children { node_id: 2 local_name: "signatures" } }
        nodes { variable { dtype: DT_FLOAT } } nodes { user_object { identifier: "signature_map" } } })"));
    model.set_saved_model_schema_version(1);
    MetaGraphDef& def = *model.mutable_meta_graphs(0);
    def.mutable_meta_info_def()->mutable_stripped_op_list()->add_op()->set_name("NoOp");
    def.mutable_graph_def()->mutable_debug_info()->add_files("train.py");
    for (google::protobuf::MessageLite* part : std::initializer_list<google::protobuf::MessageLite*>{
             &model, &def, def.mutable_meta_info_def(), def.mutable_graph_def(),
             def.mutable_graph_def()->mutable_library()})
      EXPECT_TRUE(MergeBinaryProto("\xf8\x01\x05", *part));
    Write("saved_model.pb", Serialize(model));
    Write("keras_metadata.pb", "layers");
    const auto stored = Parsed<TrackableObjectGraph>(
        "nodes {} nodes { attributes { name: 'VARIABLE_VALUE' checkpoint_key: 'weight' } }");
    WriteCheckpoint(model_ / "variables/variables",
                    {{"weight", Tensor(1.0F)}, {"_CHECKPOINTABLE_OBJECT_GRAPH", Tensor(Serialize(stored))}});
    return model;
  }

  const TempFolder model_;
  const TempFolder copy_;
};

TEST_F(Resaving, KeepsEveryOtherFile) {
  WriteTwoGraphs();
  const Names assets = {"assets/labels.txt", "assets/tokenizer/merges.txt", "assets.extra/warmup"};
  const Names others = {"variables/best.index", "variables/variables.data-00000-of-00001.bak", "notes/today.txt"};
  for (const Names& names : {assets, others}) {
    for (const std::string& name : names) Write(name, name);
  }
  Write("fingerprint.pb", "of the earlier model");
  const Loaded loaded(model_);
  loaded.Set("w", 5);
  loaded.Save(model_);
  loaded.Save(copy_);
  EXPECT_EQ(Loaded(model_).Fetch("w/read"), 5);
  for (const std::string& name : assets)
    EXPECT_EQ(ReadWholeFile(model_ / name) + ReadWholeFile(copy_ / name), name + name);
  for (const std::string& name : others) EXPECT_EQ(ReadWholeFile(model_ / name), name);
  EXPECT_EQ(NamesInFolder(model_.path()), Names({"assets", "assets.extra", "notes", "saved_model.pb", "variables"}));
  EXPECT_EQ(NamesInFolder(model_ / "variables").size(), 4);
}

TEST_F(Resaving, KeepsOtherGraphsWithTheirVariables) {
  WriteTwoGraphs();
  const Loaded serving(model_);
  serving.Set("w", 5);
  serving.NewVariable("slot", 7);
  for (const TempFolder* folder : {&copy_, &model_, &model_}) {
    serving.Save(*folder);
    const Loaded training(*folder, "train");
    EXPECT_EQ(training.Fetch("w/read"), 5);
    EXPECT_EQ(training.Fetch("slot/read"), 2);
    EXPECT_EQ(Loaded(*folder).Fetch("slot/read"), 7);
    EXPECT_EQ(CheckpointReader::Open(*folder / "variables/variables")->entries().size(), 3);
  }
}

TEST_F(Resaving, KeepsWhatTheOtherGraphHasSavedSince) {
  WriteTwoGraphs();
  const Loaded serving(model_);
  const Loaded training(model_, "train");
  training.NewVariable("steps", 9);
  training.Save(model_);
  serving.Save(model_);
  EXPECT_EQ(Loaded(model_, "train").Fetch("steps/read"), 9);
}

TEST_F(Resaving, KeepsTheObjectGraphAndFieldsWithoutNames) {
  SavedModel before = WriteObjects();
  const Loaded loaded(model_);
  loaded.Set("w", 5);
  loaded.Save(model_);
  SavedModel after = ModelIn(model_);
  // Importing fills in the nodes' default attributes.
  for (SavedModel* model : {&before, &after}) model->mutable_meta_graphs(0)->mutable_graph_def()->clear_node();
  EXPECT_EQ(Serialize(after), Serialize(before));
  EXPECT_EQ(ReadWholeFile(model_ / "keras_metadata.pb"), "layers");

  std::filesystem::remove_all(model_.path());
  loaded.Save(copy_);
  EXPECT_EQ(ModelIn(copy_).meta_graphs(0).object_graph_def().nodes_size(), 3);
  const auto checkpoint = CheckpointReader::Open(copy_ / "variables/variables");
  EXPECT_TRUE(Near(checkpoint->Read("weight"), Tensor(5.0F)));
  EXPECT_TRUE(checkpoint->entries().contains("_CHECKPOINTABLE_OBJECT_GRAPH"));
}

TEST_F(Resaving, ANewSignatureBecomesAFunctionOfTheObjects) {
  WriteObjects();
  const Loaded loaded(model_);
  loaded.NewVariable("head", 3);
  loaded.Extend({text::Node("y", "Mul", {"w/read", "head/read"})});
  loaded.Save(model_, {{{}, {{"y", "y:0"}}, "product"}});
  EXPECT_EQ(Loaded(model_).Fetch("y"), 3);
  const MetaGraphDef def = ModelIn(model_).meta_graphs(0);
  const SavedObjectGraph& objects = def.object_graph_def();
  ASSERT_EQ(objects.nodes(2).children_size(), 1);
  EXPECT_EQ(objects.nodes(2).children(0).local_name(), "product");
  const std::string& name =
      objects.nodes(objects.nodes(2).children(0).node_id()).bare_concrete_function().concrete_function_name();
  EXPECT_EQ(def.graph_def().library().function(0).signature().name(), name);
  const auto& captures = objects.concrete_functions().at(name).bound_inputs();
  ASSERT_EQ(std::vector(captures.begin(), captures.end()), std::vector({1, 3}));
  EXPECT_EQ(objects.nodes(3).variable().name(), "head");
}

TEST_F(Resaving, RefusesToLoseTheOnlyObjectGraph) {
  const SavedModel before = WriteObjects();
  const Loaded loaded(model_);
  loaded.Extend({Literal("yes", "BOOL", "bool_val: true"), text::Node("y", "Switch", {"w/read", "yes"})});
  const std::vector<Signature> signatures = {{{}, {{"y", "y:1"}}}};
  EXPECT_EQ(SaveModel(*loaded.bundle.session, model_.path(), signatures).code(), StatusCode::kFailedPrecondition);
  EXPECT_EQ(ReadWholeFile(model_ / "saved_model.pb"), Serialize(before));
  loaded.Save(copy_, signatures);
  EXPECT_EQ(Loaded(copy_).Fetch("y:1"), 1);
}

// Each of two models has a constant that equals its variable.
TEST_F(Resaving, ALoadDuringSavesGetsOneOfThem) {
  const TempFolder sources[2];
  std::deque<Loaded> savers;
  for (const TempFolder& source : sources) {
    WriteTwoGraphs();
    const auto value = static_cast<float>(savers.size());
    savers.emplace_back(model_).Set("w", value);
    savers.back().Extend({Number("version", value)});
    savers.back().Save(source);
  }
  const auto expect_whole_while = [&](const auto& replace) {
    replace(0);
    const std::jthread replacer([&](const std::stop_token& stop) {
      for (int turn = 1; !stop.stop_requested(); ++turn) replace(turn % 2);
    });
    for (int load = 0; load < 150; ++load) {
      const Loaded loaded(copy_);
      ASSERT_EQ(loaded.Fetch("w/read"), loaded.Fetch("version"));
    }
  };
  expect_whole_while([&](int turn) { savers[turn].Save(copy_); });
  // A folder with another file is not swapped.
  WriteWholeFile(copy_ / "notes.txt", "");
  expect_whole_while([&](int turn) { savers[turn].Save(copy_); });
  // Another program heeds no lock.
  expect_whole_while([&](int turn) {
    EXPECT_EQ(renameat2(AT_FDCWD, sources[turn].path().c_str(), AT_FDCWD, copy_.path().c_str(), RENAME_EXCHANGE), 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  });
}

}  // namespace
}  // namespace runnel::test
