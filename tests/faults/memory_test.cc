// Memory that runs out at any allocation.

#include <optional>
#include <random>

#include "api/c/boundary.h"
#include "faults/faults.h"
#include "faults/model.h"
#include "formats/proto_io.h"
#include "runnel/proto/graph.pb.h"
#include "support/temp_folder.h"
#include "targets.h"
#include "tensorflow/c/eager/c_api.h"

namespace runnel::test {
namespace {

// A function without a status says with null that there was no memory.
template <class T>
std::unique_ptr<T, void (*)(T*)> Own(T* made, void (*destroy)(T*)) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, destroy};
}

template <class Result, class... Parameters>
Result Checked(Result (*function)(Parameters...), auto... arguments) {
  Result result{};
  CheckedCall([&](TF_Status* status) { result = function(arguments..., status); });
  return result;
}

TEST(NoMemory, WhileRunningLeavesTheSessionUsable) {
  const Model model;
  std::optional<CSession> session;
  Tensor y;
  const auto run = [&] { y = session->Run({{model.x, model.ones}}, {model.y, model.text})[0]; };
  FailEachAllocation([&] { model.Set(session.emplace(model.graph_def), 2); }, run,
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
  FailEachAllocation([&] { session.reset(); }, [&] { session.emplace(model.graph_def); },
                     [&](bool ok) { EXPECT_EQ(session.has_value(), ok); });
  FailEachAllocation(
      [&] { session.reset(); }, [&] { session = CSession::Load(folder.path()); },
      [&](bool ok) { EXPECT_TRUE(!ok || Near(session->Fetch(model.y, {{model.x, model.ones}}), Model::Expected(2))); });
}

TEST(NoMemory, WhileParsingTextOrCopyingUnknownFieldsIsAStatus) {
  const auto parse_and_copy = [] {
    NodeDef node;
    ParseTextProto(R"(name: "n" input: "a" attr { key: "k" value { list { shape { dim { size: 1 } } } } })", node,
                   "it");
    node.GetReflection()->MutableUnknownFields(&node)->AddLengthDelimited(100, "a field of a later release");
    Require(NodeDef(node).ByteSizeLong() == node.ByteSizeLong(), "the copy differs");
  };
  FailEachAllocation([] {}, parse_and_copy, [](bool /*ok*/) {});
}

TEST(NoMemory, WhileExportingLeavesTheGraphWhole) {
  const Model model;
  const CSession session(model.graph_def);
  std::string exported;
  const auto export_graph = [&] {
    const auto buffer = Own(TF_NewBuffer(), TF_DeleteBuffer);
    CheckedCall([&](TF_Status* status) { TF_GraphToGraphDef(session.graph(), buffer.get(), status); });
    exported.assign(static_cast<const char*>(buffer->data), buffer->length);
  };
  export_graph();
  const std::string whole = exported;
  FailEachAllocation([] {}, export_graph,
                     [&](bool ok) {
                       if (!ok) export_graph();
                       EXPECT_EQ(exported, whole);
                     });
}

// Without its attribute the product would still be computed, and be wrong.
TEST(NoMemory, WhileBuildingOrDifferentiatingIsAStatusAndNeverAnotherGraph) {
  TestGraph g;
  const std::string x = g.Placeholder(DT_FLOAT, {2, 2});
  const std::string graph_def = SerializedGraph(g);
  std::optional<CSession> session;
  TF_Output square{};
  TF_Output gradient{};
  const auto build = [&] {
    TF_Output input = session->Output(x);
    TF_OperationDescription* node = TF_NewOperation(session->graph(), "MatMul", "a_name_that_needs_memory");
    if (node == nullptr) throw std::bad_alloc();
    TF_AddInput(node, input);
    TF_AddInput(node, input);
    TF_SetAttrBool(node, "transpose_b", 1);
    CheckedCall([&](TF_Status* status) { square = {TF_FinishOperation(node, status), 0}; });
    CheckedCall([&](TF_Status* status) {
      TF_AddGradients(session->graph(), &square, 1, &input, 1, nullptr, status, &gradient);
    });
  };
  const auto fetch = [&](TF_Output output) {
    return session->Fetch(Format("{}:{}", TF_OperationName(output.oper), output.index),
                          {{x, Make<float>({2, 2}, {1, 2, 3, 4})}});
  };
  FailEachAllocation([&] { session.emplace(graph_def), square = {}; }, build,
                     [&](bool ok) {
                       EXPECT_TRUE(square.oper == nullptr || Near(fetch(square), Make<float>({2, 2}, {5, 11, 11, 25})));
                       EXPECT_TRUE(!ok || Near(fetch(gradient), Make<float>({2, 2}, {8, 12, 8, 12})));
                     });
}

TEST(NoMemory, WhileInferringAShapeIsAStatusAndNeverAnUnknownShape) {
  TestGraph g;
  const std::string sizes = g.Op("AddV2", {g.Constant(Vec({1, 2})), g.Constant(Vec({1, 1}))});
  const std::string y = g.Op("Neg", {g.Op("Reshape", {g.Placeholder(DT_FLOAT), sizes})});
  const std::string graph_def = SerializedGraph(g);
  std::optional<CSession> session;
  int64_t dims[2] = {};
  const auto ask = [&] {
    CheckedCall(
        [&](TF_Status* status) { TF_GraphGetTensorShape(session->graph(), session->Output(y), dims, 2, status); });
  };
  FailEachAllocation([&] { session.emplace(graph_def), dims[0] = dims[1] = 0; }, ask,
                     [&](bool ok) {
                       if (!ok) ask();
                       EXPECT_EQ(std::pair(dims[0], dims[1]), (std::pair<int64_t, int64_t>(2, 3)));
                     });
}

TEST(NoMemory, InAnEagerOpIsAStatusAndNeverAnotherResult) {
  TF_Tensor matrix{Make<float>({2, 2}, {1, 2, 3, 4})};
  Tensor square;
  const auto execute = [&] {
    const auto options = Own(TFE_NewContextOptions(), TFE_DeleteContextOptions);
    const auto context = Own(Checked(TFE_NewContext, options.get()), TFE_DeleteContext);
    const auto input = Own(Checked(TFE_NewTensorHandle, &matrix), TFE_DeleteTensorHandle);
    const auto op = Own(Checked(TFE_NewOp, context.get(), "MatMul"), TFE_DeleteOp);
    for (int i = 0; i < 2; ++i) CheckedCall([&](TF_Status* status) { TFE_OpAddInput(op.get(), input.get(), status); });
    TFE_OpSetAttrBool(op.get(), "transpose_b", 1);
    TFE_TensorHandle* result = nullptr;
    int count = 1;
    CheckedCall([&](TF_Status* status) { TFE_Execute(op.get(), &result, &count, status); });
    const auto output = Own(result, TFE_DeleteTensorHandle);
    square = Own(Checked(TFE_TensorHandleResolve, result), TF_DeleteTensor)->tensor;
  };
  FailEachAllocation([&] { square = {}; }, execute,
                     [&](bool ok) { EXPECT_TRUE(!ok || Near(square, Make<float>({2, 2}, {5, 11, 11, 25}))); });
}

TEST(NoMemory, DoesNotStopATensorOfManyDimensionsFromMoving) {
  const TensorShape shape({1, 2, 1, 2, 1, 2, 1, 2});
  Tensor first(DT_FLOAT, shape);
  Tensor last;
  {
    const Fault fault(Fault::Kind::kNoMemory, 0);
    Tensor second(std::move(first));
    last = std::move(second);
  }
  EXPECT_FALSE(Fault::happened());
  EXPECT_EQ(last.shape(), shape);
}

// The seeds of the fuzz targets reach every op and every reader. A target aborts on an INTERNAL status.
TEST(NoMemory, AnywhereInTheFuzzTargetsIsSurvived) {
  const char* const wanted = std::getenv("RUNNEL_TEST_FAILURES_PER_SEED");
  std::mt19937_64 random(1);
  int64_t failures = 0;
  for (const fuzz::Target* target : fuzz::kTargets) {
    const std::vector<std::string> seeds = target->seeds();
    const int64_t per_seed = wanted != nullptr ? std::atoi(wanted) : 2 + 200 / std::ssize(seeds);
    for (const std::string& seed : seeds) {
      const auto run = [&](int64_t successes) {
        const Fault fault(kMemoryFaults[random() % std::size(kMemoryFaults)], successes);
        const Status status = Catch([&] { target->run(seed); });
        failures += Fault::happened() ? 1 : 0;
        return status.ok() || status.code() == StatusCode::kResourceExhausted;
      };
      ASSERT_TRUE(run(std::numeric_limits<int64_t>::max()));
      const int64_t count = std::numeric_limits<int64_t>::max() - Fault::successes_left();
      const int64_t step = count / per_seed + 1;
      for (auto at = static_cast<int64_t>(random() % step); at < count; at += step) ASSERT_TRUE(run(at)) << seed;
    }
  }
  EXPECT_GT(failures, 100);
}

}  // namespace
}  // namespace runnel::test
