// A save that goes wrong at any step.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "faults/faults.h"
#include "faults/model.h"
#include "formats/files.h"
#include "support/temp_folder.h"

namespace runnel::test {
namespace {

enum class Saver : uint8_t { kPlain, kSharded, kSavedModel, kAmongOtherFiles, kWithoutLinks };

class Saving : public testing::TestWithParam<Saver> {
 protected:
  Saving() {
    if (GetParam() != Saver::kAmongOtherFiles) return;
    MakeFolders(path_ + "/variables");
    WriteWholeFile(path_ + "/variables/best.index", "kept");
  }
  ~Saving() override { EXPECT_EQ(PathExists(path_ + "/variables/best.index"), GetParam() == Saver::kAmongOtherFiles); }

  static bool SavesModel() { return GetParam() == Saver::kSavedModel || GetParam() == Saver::kAmongOtherFiles; }

  void Save(float value) const {
    const WithoutHardLinks no_links(GetParam() == Saver::kWithoutLinks);
    model_.Set(session_, value);
    if (SavesModel()) return model_.Export(session_, path_, Format("{}", value));
    session_.Run({{model_.prefix, Tensor(path_)}}, {},
                 {GetParam() == Saver::kPlain ? model_.save : model_.save_sharded});
  }

  bool Holds(float value) const {
    if (SavesModel()) {
      const CSession loaded = CSession::Load(path_);
      int count = 0;
      return Near(loaded.Fetch(model_.y, {{model_.x, model_.ones}}), Model::Expected(value)) &&
             RunnelSignatures(loaded.session(), &count)->name == Format("{}", value);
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

INSTANTIATE_TEST_SUITE_P(Savers, Saving,
                         testing::Values(Saver::kPlain, Saver::kSharded, Saver::kSavedModel, Saver::kAmongOtherFiles,
                                         Saver::kWithoutLinks));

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
  FailEachAllocation([&] { Save(1); }, [&] { Save(2); }, [&](bool ok) { EXPECT_TRUE(Holds(2) || (!ok && Holds(1))); });
}

}  // namespace
}  // namespace runnel::test
