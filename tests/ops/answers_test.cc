// Replays what TensorFlow answered to the cases of tools/record_answers, and checks that every op has such a case.

#include "ops/answers.h"

#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "ops/op.h"
#include "runnel/op_registry.h"
#include "runnel/tensor_id.h"
#include "support/temp_folder.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;

// The ops that have a kernel and no answer.
const std::map<std::string, std::string> kUnanswered = {
    {"Abort", "TensorFlow ends the process, where Runnel fails the run."},
};

fs::path FileOf(const std::string& family) { return fs::path("tests/ops") / family / "answers.txt"; }

std::set<std::string> Families() {
  std::set<std::string> families;
  std::error_code missing;  // In the wrong working folder, EveryOpHasOne fails.
  for (const fs::directory_entry& entry : fs::directory_iterator("tests/ops", missing)) {
    if (fs::exists(FileOf(entry.path().filename()))) families.insert(entry.path().filename());
  }
  return families;
}

struct Mode {
  const char* name;
  bool optimize;
  size_t fed;  // How many of the inputs are fed. The others are constants, which are folded, packed and fused.
};

constexpr Mode kModes[] = {{"op by op", false, SIZE_MAX},
                           {"all inputs fed", true, SIZE_MAX},
                           {"the first input fed", true, 1},
                           {"all inputs constant", true, 0}};

// Cases name their files by relative paths.
class InEmptyFolder {
 public:
  InEmptyFolder() { fs::current_path(folder_.path()); }
  InEmptyFolder(const InEmptyFolder&) = delete;
  ~InEmptyFolder() {
    std::error_code error;
    fs::current_path(before_, error);
    EXPECT_FALSE(error);
  }

 private:
  const fs::path before_ = fs::current_path();
  const TempFolder folder_;
};

GraphDef WithInputs(const RecordedCase& recorded, size_t fed) {
  GraphDef graph = recorded.graph;
  for (size_t i = 0; i < recorded.inputs.size(); ++i) {
    const auto& [name, value] = recorded.inputs[i];
    NodeDef& node = *graph.add_node();
    node.set_name(name);
    node.set_op(i < fed ? "Placeholder" : "Const");
    (*node.mutable_attr())["dtype"].set_type(value.dtype());
    if (i >= fed) value.AsProtoTensorContent((*node.mutable_attr())["value"].mutable_tensor());
  }
  return graph;
}

std::string DifferenceOfRun(Session& session, const RecordedCase& recorded, const RecordedRun& run, size_t fed,
                            Session::Feeds& kept) {
  Session::Feeds feeds = run.feeds;
  feeds.insert(feeds.end(), kept.begin(), kept.end());
  // Copies, so that a kernel which overwrote its input would not change the answers of the next mode.
  for (size_t i = 0; i < std::min(fed, recorded.inputs.size()); ++i)
    feeds.emplace_back(recorded.inputs[i].first, DeepCopy(recorded.inputs[i].second));
  std::vector<Tensor> got;
  const Status status = session.Run(feeds, run.fetches, run.targets, &got);
  if (status.code() != run.code) return Format("got {}, want code {}", status.ToString(), static_cast<int>(run.code));
  for (size_t i = 0; i < run.kept_for.size(); ++i) kept.emplace_back(run.kept_for[i], got[run.wanted.size() + i]);
  std::string differences;
  for (size_t i = 0; i < run.wanted.size(); ++i) {
    const std::string difference = Difference(got[i], run.wanted[i], recorded.tolerance);
    if (!difference.empty()) differences += Format("{}: {} ", run.fetches[i], difference);
  }
  return differences;
}

// Stops at the first run that differs, since a later one could wait for its effect for ever.
bool Replay(const fs::path& file, const RecordedCase& recorded, const Mode& mode) {
  const InEmptyFolder folder;
  SessionOptions options;
  options.config.set_intra_op_parallelism_threads(1);
  options.config.mutable_graph_options()->mutable_rewrite_options()->set_disable_meta_optimizer(!mode.optimize);
  const std::unique_ptr<Session> session(NewSession(options));
  const Status created = session->Create(WithInputs(recorded, mode.fed));
  Session::Feeds kept;
  return std::ranges::all_of(recorded.runs, [&](const RecordedRun& run) {
    const std::string difference =
        created.ok() ? DifferenceOfRun(*session, recorded, run, mode.fed, kept) : created.ToString();
    if (!difference.empty())
      ADD_FAILURE_AT(file.c_str(), run.line) << recorded.title << ", " << mode.name << ": " << difference;
    return difference.empty();
  });
}

class Answers : public testing::TestWithParam<std::string> {};

TEST_P(Answers, AreTensorFlows) {
  const fs::path file = FileOf(GetParam());
  for (const RecordedCase& recorded : ReadAnswers(file)) {
    for (const Mode& mode : kModes) {
      if (!Replay(file, recorded, mode)) break;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Answers, testing::ValuesIn(Families()), [](const auto& family) { return family.param; });

// The ops that lead to a compared value, or to an effect. The recorder has checked that a later run shows each effect.
// Being in a graph is not enough, and nor is being part of a run that fails.
void AddAnsweredOps(const RecordedCase& recorded, std::set<std::string>& ops) {
  std::map<std::string, const NodeDef*> unseen;
  for (const NodeDef& node : recorded.graph.node()) unseen[node.name()] = &node;
  std::vector<std::string> pending;
  for (const RecordedRun& run : recorded.runs) {
    if (run.code != StatusCode::kOk) continue;
    pending.insert(pending.end(), run.fetches.begin(), run.fetches.end());
    pending.insert(pending.end(), run.targets.begin(), run.targets.end());
  }
  while (!pending.empty()) {
    const auto found = unseen.extract(std::string(ParseTensorName(pending.back()).node()));
    pending.pop_back();
    if (found.empty()) continue;
    ops.insert(found.mapped()->op());
    pending.insert(pending.end(), found.mapped()->input().begin(), found.mapped()->input().end());
  }
}

TEST(RecordedAnswers, EveryOpHasOne) {
  std::set<std::string> answered;
  for (const std::string& family : Families()) {
    for (const RecordedCase& recorded : ReadAnswers(FileOf(family))) AddAnsweredOps(recorded, answered);
  }
  OpList signatures;
  OpRegistry::Global()->Export(false, &signatures);
  std::string missing;
  for (const OpDef& signature : signatures.op()) {
    const OpRecord* record = FindOpRecord(signature.name());
    const bool needs_one = record != nullptr && record->has_kernel() && !kUnanswered.contains(signature.name());
    if (needs_one && !answered.contains(signature.name())) missing += " " + signature.name();
  }
  EXPECT_EQ(missing, "") << "Add cases to tools/record_answers/families, and run `make answers`.";
  for (const auto& [op, reason] : kUnanswered) EXPECT_FALSE(answered.contains(op)) << op << " is no exception now";
}

TEST(RecordedAnswers, NearMissesDiffer) {
  constexpr Tolerance kExact;
  constexpr Tolerance kSums = {.ulps = 16, .floor = 1};
  EXPECT_EQ(Difference(Tensor(1.000001F), Tensor(1.0F), kSums), "");
  EXPECT_NE(Difference(Tensor(1.00001F), Tensor(1.0F), kSums), "");
  EXPECT_NE(Difference(Tensor(1.000001), Tensor(1.0), kSums), "");
  EXPECT_NE(Difference(Tensor(-0.0F), Tensor(0.0F), kExact), "");
  EXPECT_NE(Difference(Tensor(NAN), Tensor(1.0F), kSums), "");
  EXPECT_NE(Difference(Tensor(1.0F), Tensor(NAN), kSums), "");
  EXPECT_NE(Difference(Tensor(1.0F), Tensor(INFINITY), kSums), "");
  EXPECT_NE(Difference(Tensor(complex64(1, 1)), Tensor(complex64(1, -1)), kSums), "");
  EXPECT_NE(Difference(Tensor(100000001), Tensor(100000000), kSums), "");
  EXPECT_NE(Difference(Vec({1.0F}), Tensor(1.0F), kSums), "");
}

}  // namespace
}  // namespace runnel::test
