#include <gtest/gtest.h>

#include "formats/files.h"
#include "runnel/client_session.h"
#include "runnel/extensions.h"
#include "runnel/node_builder.h"
#include "support/temp_folder.h"

namespace runnel::test {
namespace {

TEST(CcExtensionsTest, SavesLoadsFromMemoryAndRunsBySignature) {
  const Scope scope = Scope::NewRootScope();
  const auto add = [&](NodeBuilder& builder) { return Output(builder.Finalize(scope.graph()).value()); };
  const Output x = add(NodeBuilder("x", "Placeholder").Attr("dtype", DT_FLOAT));
  const Output w = add(NodeBuilder("w", "VariableV2").Attr("dtype", DT_FLOAT).Attr("shape", TensorShape()));
  const Output set = add(NodeBuilder("set", "Assign").Input(w.node()).Input(x.node()));
  const Output y = add(NodeBuilder("y", "Mul").Input(w.node()).Input(x.node()));
  const ClientSession session(scope);
  std::vector<Tensor> results;
  ASSERT_EQ(session.Run({{x, 3.0F}}, {set}, &results), OkStatus());
  const TempFolder folder;
  EXPECT_EQ(SaveModel(session, folder.path(), {{{{"in", x.name()}}, {{"out", "absent"}}}}).code(),
            StatusCode::kInvalidArgument);
  ASSERT_EQ(SaveModel(session, folder.path(), {{{{"in", x.name()}}, {{"out", y.name()}}}}), OkStatus());

  std::map<std::string, std::string> contents;
  ModelFiles files;
  for (const char* name : {"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"}) {
    files[name] = contents[name] = ReadWholeFile(folder / name);
  }
  SessionOptions options;
  ConfineFiles(options);
  SavedModelBundleLite model;
  ASSERT_EQ(LoadSavedModelFromMemory(options, {}, files, {"serve"}, &model), OkStatus());
  KeyedTensors outputs;
  ASSERT_EQ(RunSignature(*model.GetSession(), "", {{"in", Tensor(2.0F)}}, &outputs), OkStatus());
  EXPECT_EQ(outputs.at("out").item<float>(), 6);

  Cancellation cancellation{false};
  const auto run = [&](const std::string& feed, const Tensor& value, const std::string& fetch) {
    return RunCancellable(*model.GetSession(), cancellation, {{feed, value}}, {fetch}, {}, &results).code();
  };
  EXPECT_EQ(run("save/filename", Tensor(folder / "elsewhere"), "save/control_dependency"),
            StatusCode::kPermissionDenied);
  EXPECT_EQ(run("x", Tensor(2.0F), "y"), StatusCode::kOk);
  cancellation = true;
  EXPECT_EQ(run("x", Tensor(2.0F), "y"), StatusCode::kCancelled);
}

}  // namespace
}  // namespace runnel::test
