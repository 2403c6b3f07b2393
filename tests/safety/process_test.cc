// Living in another program's process.

#include <google/protobuf/descriptor.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <clocale>
#include <cstdlib>
#include <locale>

#include "formats/files.h"
#include "safety/support.h"
#include "support/temp_folder.h"

// glibc's newlocale loses its copy of LOCPATH.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() { return "leak:argz_add_sep"; }
// A forked child starts threads. NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() { return "die_after_fork=0"; }

namespace runnel::test {
namespace {

TEST(Process, ASessionWorksOnBothSidesOfAFork) {
  const DenseModel model;
  auto session = std::make_unique<CSession>(model.graph_def, 3);
  model.SetWeights(*session, 1);
  const CSession::Feeds feeds = {{model.x, DenseModel::Input(256)}};
  const Tensor before = session->Fetch(model.y, feeds);
  // The child that does not run the session must still be able to delete it.
  for (const bool runs : {true, false}) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool right = !runs || (SameContents(session->Fetch(model.y, feeds), before) && CountOwn("task") >= 3);
      session.reset();
      _exit(right ? 0 : 1);
    }
    int ending = -1;
    waitpid(child, &ending, 0);
    EXPECT_EQ(ending, 0) << runs;
    EXPECT_TRUE(SameContents(session->Fetch(model.y, feeds), before));
  }
}

TEST(Process, PrintsNothingEvenWhenThingsGoWrong) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const DenseModel model;
  const bool all_failed = !CSession(model.graph_def).Try(model.y).ok() &&
                          !Catch([] { CSession("\x0a\x03\x0a"); }).ok() &&
                          CodeOf("RegexFullMatch", {Tensor("a"), Tensor("(")}) != StatusCode::kOk &&
                          CodeOf("DecodePng", {Tensor("\x89PNG\r\n\x1a\nbroken beyond repair")}) != StatusCode::kOk &&
                          CodeOf("DecodeJpeg", {Tensor("\xff\xd8\xff\xe0 broken beyond repair")}) != StatusCode::kOk &&
                          CodeOf("DecodeJSONExample", {Tensor("{\"features\": 3")}) != StatusCode::kOk;
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(all_failed);
}

TEST(Process, PrintsNothingForNamesThatAreNotUtf8) {
  if (GOOGLE_PROTOBUF_VERSION >= 4022000)
    GTEST_SKIP() << "this protobuf can be silenced only with all of the program's logs";
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const bool all_failed =
      !Catch([] { CSession("\x0a\x03\x0a\x01\xff"); }).ok() &&
      CodeOf("ParseTensor", {Tensor("\x12\x05\x12\x03\x12\x01\xff")}, {{"out_type", DT_FLOAT}}) != StatusCode::kOk;
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(all_failed);
}

// A program that uses the same protobuf may well have TensorFlow's own messages in it.
TEST(Process, LeavesTensorFlowsMessageNamesFree) {
  const auto* pool = google::protobuf::DescriptorPool::generated_pool();
  EXPECT_NE(pool->FindMessageTypeByName("runnel.GraphDef"), nullptr);
  EXPECT_EQ(pool->FindMessageTypeByName("tensorflow.GraphDef"), nullptr);
  EXPECT_EQ(pool->FindFileByName("tensorflow/core/framework/graph.proto"), nullptr);
}

TEST(Process, FlushesDenormalsOnlyWhileItRuns) {
  const volatile float tiny = 1e-20F;
  EXPECT_EQ(RunOp("Mul", {Tensor(float{tiny}), Tensor(float{tiny})}).item<float>(), 0);
  EXPECT_EQ(CodeOf("Div", {Tensor(1), Tensor(0)}), StatusCode::kInvalidArgument);
  EXPECT_GT(tiny * tiny, 0);
}

// Physics codes turn these on, and models divide by zero all the time.
TEST(Process, KeepsTheCallersTrapsAndRoundingAwayFromKernels) {
  const Tensor ones = Random(DT_FLOAT, {50000}, 1, 1, 2);
  const Tensor others = Random(DT_FLOAT, {50000}, 2, 1, 2);
  const Tensor zeros = Zeros(DT_FLOAT, {50000});
  const Tensor nearest = RunOp("Div", {ones, others});
  feclearexcept(FE_ALL_EXCEPT);
  const bool traps = feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW) != -1;
  fesetround(FE_UPWARD);
  const Tensor infinite = RunOp("Div", {ones, zeros}, {}, {.threads = 2});
  const Tensor rounded = RunOp("Div", {ones, others}, {}, {.threads = 2});
  const int rounding = fegetround();
  const int raised = fetestexcept(FE_DIVBYZERO);
  const int enabled = fegetexcept();
  fesetenv(FE_DFL_ENV);
  EXPECT_TRUE(std::isinf(infinite.values<float>().back()));
  EXPECT_TRUE(SameContents(rounded, nearest));
  EXPECT_EQ(rounding, FE_UPWARD);
  EXPECT_EQ(raised, 0);
  EXPECT_EQ(enabled, traps ? FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW : 0);
}

TEST(Process, ReadsAndWritesNumbersAlikeInEveryLocale) {
  const TempFolder locales;
  if (std::system(Format("localedef -i de_DE -f ISO-8859-1 '{}'", locales / "de_DE").c_str()) != 0) {
    GTEST_SKIP() << "needs localedef and its sources";
  }
  setenv("LOCPATH", locales.path().c_str(), 1);
  std::locale::global(std::locale("de_DE"));
  unsetenv("LOCPATH");
  EXPECT_STREQ(std::localeconv()->decimal_point, ",");

  const auto text = [](const Tensor& tensor) { return std::string(tensor.item<tstring>()); };
  EXPECT_EQ(text(RunOp("AsString", {Tensor(1.5F)}, {{"precision", 2}})), "1.50");
  EXPECT_EQ(text(RunOp("AsString", {Tensor(1.5)}, {{"shortest", true}})), "1.5");
  EXPECT_EQ(text(RunOp("AsString", {Tensor(1234567)})), "1234567");
  EXPECT_EQ(text(RunOp("StringFormat", {std::vector{Vec({1234.5F, 2.0F})}})), "[1234.5 2]");
  EXPECT_EQ(text(RunOp("StringUpper", {Tensor("a\xe4")})), "A\xe4");
  EXPECT_EQ(Tensor(1234.5).SummarizeValue(1), "1234.5");
  EXPECT_EQ(TensorShape({12345}).DebugString(), "[12345]");
  EXPECT_EQ(RunOp("StringToNumber", {Tensor("1.25")}).item<float>(), 1.25);
  EXPECT_EQ(CodeOf("StringToNumber", {Tensor("1,25")}), StatusCode::kInvalidArgument);
  EXPECT_EQ(RunOp("DecodeCSV", {Tensor("1.25;2"), std::vector(2, Vec({0.0}))}, {{"field_delim", ";"}}).item<double>(),
            1.25);
  TestGraph g;
  AddFunctions(
      g,
      R"(function { signature { name: "F" output_arg { name: "y" type: DT_FLOAT } } ret { key: "y" value: "c:output:0" }
      node_def { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
                 attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1.25 } } } } })");
  EXPECT_EQ(g.Fetch(g.Op("F", {})).item<float>(), 1.25);
  std::locale::global(std::locale::classic());
}

int64_t BytesInUse() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return static_cast<int64_t>(heap.uordblks) + static_cast<int64_t>(heap.hblkhd);
}

// Runs `cycle` until caches are warm, and then requires that the heap, files and threads stay as they are.
void ExpectNoGrowth(int cycles, FunctionRef<void()> cycle) {
  for (int i = 0; i < 50; ++i) cycle();
  const int files = CountOwn("fd");
  const int threads = CountOwn("task");
  const int64_t before = BytesInUse();
  for (int i = 0; i < cycles; ++i) cycle();
  // The smallest block is 32 bytes; malloc's own caches count as used, and vary by less.
  EXPECT_LT(BytesInUse() - before, 24 * cycles);
  EXPECT_EQ(CountOwn("fd"), files);
  EXPECT_TRUE(Eventually([&] { return CountOwn("task") <= threads; }));
}

TEST(Process, AThousandLoadsLeakNothing) {
  const DenseModel model;
  const TempFolder folder;
  const CSession trained(model.graph_def);
  model.SetWeights(trained, 1);
  const RunnelKeyedOutput x{"x", trained.Output(model.x)};
  const RunnelKeyedOutput y{"y", trained.Output(model.y)};
  const RunnelSignature signature{"serving_default", &x, 1, &y, 1};
  CheckedCall(
      [&](TF_Status* status) { RunnelSaveModel(trained.session(), folder.path().c_str(), &signature, 1, status); });
  const Tensor input = DenseModel::Input(4);
  ExpectNoGrowth(1000, [&] { CSession::Load(folder.path(), 2).Fetch(model.y, {{model.x, input}}); });
}

TEST(Process, ClosingFreesStateThatHoldsItself) {
  TestGraph g;
  const std::string queue = g.Op("FIFOQueueV2", {}, {{"component_types", std::vector{DT_RESOURCE}}});
  const std::string knot = g.Op("QueueEnqueueV2", {queue, std::vector{queue}});
  const std::string graph_def = SerializedGraph(g);
  ExpectNoGrowth(300, [&] { CSession(graph_def).Run({}, {}, {knot}); });
}

}  // namespace
}  // namespace runnel::test
