#include "faults/faults.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "base/error.h"
#include "formats/files.h"
#include "support/c_session.h"
#include "support/temp_folder.h"

namespace runnel::test {
namespace {

// Two variables that can be set to one number, saved and restored, and a layer that uses them.
struct Model {
  Model() {
    TestGraph g;
    const auto texts = [&](std::initializer_list<tstring> values) { return g.Constant(Vec<tstring>(values)); };
    level = g.Placeholder(DT_FLOAT, TensorShape());
    prefix = g.Placeholder(DT_STRING, TensorShape());
    x = g.Placeholder(DT_FLOAT, {-1, 4});
    std::vector<std::string> values;
    for (const TensorShape& shape : {TensorShape({4, 3}), TensorShape({3})}) {
      const std::string variable = g.Op("VarHandleOp", {}, {{"dtype", DT_FLOAT}, {"shape", shape}});
      const std::string value = g.Op("Fill", {g.Constant(IntVector(shape.dim_sizes(), DT_INT32)), level});
      setters.push_back(g.Op("AssignVariableOp", {variable, value}));
      values.push_back(g.Op("ReadVariableOp", {variable}, {{"dtype", DT_FLOAT}}));
    }
    y = g.Op("Relu", {g.Op("BiasAdd", {g.Op("MatMul", {x, values[0]}), values[1]})});
    text = g.Op("AsString", {g.Op("Reshape", {y, g.Constant(Vec({1, 1, -1}))})}, {{"precision", 30}});

    const std::string names = texts({"weights", "bias"});
    const std::string slices = texts({"", ""});
    save = g.Op("SaveV2", {prefix, names, slices, values});
    // As Python's savers do: shards beside the checkpoint, which are then merged into it.
    std::vector<std::string> shards;
    std::vector<std::string> saves;
    for (const char* name : {"weights", "bias"}) {
      const std::string value = values[shards.size()];
      shards.push_back(g.Op("StringJoin", {std::vector{prefix, g.Constant(Tensor(Format("_temp/{}", name)))}}));
      saves.push_back(g.Op("SaveV2", {shards.back(), texts({name}), texts({""}), std::vector{value}}));
    }
    save_sharded = g.Op("MergeV2Checkpoints", {g.Op("Pack", {shards}), prefix}, {}, saves);
    stored = g.Op("RestoreV2", {prefix, names, slices}, {{"dtypes", std::vector{DT_FLOAT, DT_FLOAT}}});
    graph_def = SerializedGraph(g);
  }

  void Set(const CSession& session, float value) const { session.Run({{level, Tensor(value)}}, {}, setters); }
  // Tells which number the variables were set to.
  static Tensor Expected(float value) { return Make<float>({1, 3}, {5 * value, 5 * value, 5 * value}); }

  void Export(const CSession& session, const std::string& folder) const {
    const RunnelKeyedOutput input{"x", session.Output(x)};
    const RunnelKeyedOutput output{"y", session.Output(y)};
    const RunnelSignature signature{"serving_default", &input, 1, &output, 1};
    CheckedCall([&](TF_Status* status) { RunnelSaveModel(session.session(), folder.c_str(), &signature, 1, status); });
  }

  const Tensor ones = Make<float>({1, 4}, {1, 1, 1, 1});
  std::string graph_def, level, prefix, x, y, text, save, save_sharded, stored;
  std::vector<std::string> setters;
};

// Calls `body` with each of its allocations failing in turn, and `after` with what it ended with.
void FailEachAllocation(Fault::Kind kind, FunctionRef<void()> before, FunctionRef<void()> body,
                        FunctionRef<void(bool ok)> after) {
  before();
  body();  // What is made once a process is then out of the way.
  int64_t successes = 0;
  do {
    before();
    std::optional<Fault> fault(std::in_place, kind, successes++);
    const Status status = Catch(body);
    fault.reset();
    ASSERT_TRUE(status.ok() || status.code() == StatusCode::kResourceExhausted) << successes << " " << status;
    after(status.ok());
  } while (Fault::happened() && !testing::Test::HasFailure());
  EXPECT_GT(successes, 10);
}

TEST(NoMemory, WhileRunningLeavesTheSessionUsable) {
  const Model model;
  std::optional<CSession> session;
  Tensor y;
  const auto run = [&] { y = session->Run({{model.x, model.ones}}, {model.y, model.text})[0]; };
  FailEachAllocation(
      Fault::Kind::kNoMemory, [&] { model.Set(session.emplace(model.graph_def), 2); }, run,
      [&](bool ok) {
        if (!ok) run();
        EXPECT_TRUE(Near(y, Model::Expected(2)));
      });
}

TEST(NoMemory, WhileImportingOrLoadingIsAStatus) {
  const Model model;
  const TempFolder folder;
  const CSession trained(model.graph_def);
  model.Set(trained, 2);
  model.Export(trained, folder.path());
  std::optional<CSession> session;
  FailEachAllocation(
      Fault::Kind::kNoLargeMemory, [&] { session.reset(); }, [&] { session.emplace(model.graph_def); },
      [&](bool ok) { EXPECT_EQ(session.has_value(), ok); });
  FailEachAllocation(
      Fault::Kind::kNoLargeMemory, [&] { session.reset(); }, [&] { session = CSession::Load(folder.path()); },
      [&](bool ok) { EXPECT_TRUE(!ok || Near(session->Fetch(model.y, {{model.x, model.ones}}), Model::Expected(2))); });
}

enum class Saver : uint8_t { kPlain, kSharded, kSavedModel };

class Saving : public testing::TestWithParam<Saver> {
 protected:
  void Save(float value) const {
    model_.Set(session_, value);
    if (GetParam() == Saver::kSavedModel) return model_.Export(session_, path_);
    session_.Run({{model_.prefix, Tensor(path_)}}, {},
                 {GetParam() == Saver::kPlain ? model_.save : model_.save_sharded});
  }

  bool Holds(float value) const {
    if (GetParam() == Saver::kSavedModel) {
      return Near(CSession::Load(path_).Fetch(model_.y, {{model_.x, model_.ones}}), Model::Expected(value));
    }
    const std::vector<Tensor> stored =
        session_.Run({{model_.prefix, Tensor(path_)}}, {model_.stored, model_.stored + ":1"});
    return stored[0].values<float>().back() == value && stored[1].values<float>().back() == value;
  }

  const Model model_;
  const CSession session_{model_.graph_def};
  const TempFolder folder_;
  const std::string path_ = folder_ / "saved";
};

INSTANTIATE_TEST_SUITE_P(Savers, Saving, testing::Values(Saver::kPlain, Saver::kSharded, Saver::kSavedModel));

TEST_P(Saving, KilledAtAnyStepLeavesTheOldOrTheNew) {
  int64_t steps = 0;
  for (int ending = -1; ending != 0; ++steps) {
    Save(1);
    const pid_t child = fork();
    if (child == 0) {
      const Fault fault(Fault::Kind::kKilled, steps);
      _exit(Catch([&] { Save(2); }).ok() ? 0 : 1);
    }
    waitpid(child, &ending, 0);
    ASSERT_TRUE(ending == 0 || WTERMSIG(ending) == SIGKILL) << steps;
    EXPECT_TRUE(Holds(2) || (ending != 0 && Holds(1))) << steps;
  }
  EXPECT_GT(steps, 5);
}

TEST_P(Saving, ToAFullDiskSaysSoAndLeavesTheOldOrTheNew) {
  int64_t steps = 0;
  do {
    Save(1);
    std::optional<Fault> fault(std::in_place, Fault::Kind::kDiskFull, steps++);
    const Status status = Catch([&] { Save(2); });
    fault.reset();
    EXPECT_TRUE(status.ok() || status.code() == StatusCode::kResourceExhausted) << status;
    EXPECT_TRUE(Holds(2) || (!status.ok() && Holds(1))) << steps;
    EXPECT_EQ(MatchingPaths(folder_ / ".partial*"), std::vector<std::string>()) << steps;
  } while (Fault::happened());
  EXPECT_GT(steps, 5);
}

TEST_P(Saving, WithoutMemoryLeavesTheOldOrTheNew) {
  FailEachAllocation(
      GetParam() == Saver::kSavedModel ? Fault::Kind::kNoLargeMemory : Fault::Kind::kNoMemory, [&] { Save(1); },
      [&] { Save(2); }, [&](bool ok) { EXPECT_TRUE(Holds(2) || (!ok && Holds(1))); });
}

}  // namespace
}  // namespace runnel::test
