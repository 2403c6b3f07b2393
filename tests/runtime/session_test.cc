#include <gmock/gmock.h>

#include "compiler/modes.h"

namespace runnel::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Sessions : public BothModes {
 protected:
  std::string ResourceVariable(const Tensor& value) {
    std::string handle = g.Op("VarHandleOp", {}, {{"dtype", value.dtype()}, {"shape", PartialTensorShape()}});
    Assign(handle, value);
    return handle;
  }
  void Assign(const std::string& handle, const Tensor& value) {
    g.Run({}, {}, {g.Op("AssignVariableOp", {handle, g.Constant(value)})});
  }
  std::string Read(const std::string& handle) { return g.Op("ReadVariableOp", {handle}, {{"dtype", DT_FLOAT}}); }
};

TEST_P(Sessions, SeesEveryChangeOfAVariable) {
  const std::string weights = ResourceVariable(Make<float>({1, 1}, {0}));
  const std::string x = g.Placeholder(DT_FLOAT);
  const std::string y = g.Op("Relu", {g.Op("MatMul", {x, Read(weights)})});
  for (int step = 1; step < 12; ++step) {
    const int64_t columns = 1 + step / 2;
    const Tensor value = Random(DT_FLOAT, {1, columns}, step, 1, 2);
    Assign(weights, value);
    EXPECT_TRUE(Near(g.Run({{x, Make<float>({1, 1}, {1})}}, {y})[0], value)) << step;
  }
}

TEST_P(Sessions, AVariableThatIsOnlyReadBecomesAConstant) {
  const std::string x = g.Placeholder(DT_FLOAT);
  const std::string y = g.Op("Mul", {x, g.Op("Sqrt", {Read(ResourceVariable(Tensor(4.0F)))})});
  EXPECT_EQ(std::ranges::count(g.impl().StepsOf({{x, Tensor(1.0F)}}, {y}), "ReadVariableOp"), GetParam() ? 0 : 1);
}

TEST_P(Sessions, ACopyOfAReferenceVariableOutlastsAnAssignment) {
  const std::string variable = g.Op("VariableV2", {}, {{"dtype", DT_FLOAT}, {"shape", PartialTensorShape({2})}});
  g.Run({}, {}, {g.Op("Assign", {variable, g.Constant(Vec<float>({1, 2}))})});
  const std::string before = g.Op("Mul", {g.Op("Identity", {variable}), g.Constant(Tensor(1.0F))});
  const std::string after = g.Op("AssignAdd", {variable, g.Constant(Vec<float>({10, 10}))}, {}, {before});
  const std::string sum = g.Op("AddV2", {before, after});
  const Tensor first = g.Fetch(variable);
  EXPECT_TRUE(Near(g.Fetch(sum), Vec<float>({12, 14})));
  EXPECT_TRUE(Near(first, Vec<float>({1, 2})));
}

TEST_P(Sessions, WritingToAResultChangesNoLaterRun) {
  const std::string constant = g.Op("Neg", {g.Constant(Vec<float>({1, 2}))});
  g.Fetch(constant).base<float>()[0] = 7;
  EXPECT_TRUE(Near(g.Fetch(constant), Vec<float>({-1, -2})));
}

TEST_P(Sessions, NeverOverwritesAFeed) {
  const std::string x = g.Placeholder(DT_FLOAT);
  const Tensor fed = Vec<float>({1, 2});
  EXPECT_TRUE(Near(g.Run({{x, fed}}, {g.Op("Neg", {g.Op("Square", {x})})})[0], Vec<float>({-1, -4})));
  EXPECT_TRUE(Near(fed, Vec<float>({1, 2})));
}

TEST_P(Sessions, TakesShapesThatContradictTheDeclaredOne) {
  const std::string x = g.Placeholder(DT_FLOAT, {3, 1});
  const std::string doubled = g.Op("Reshape", {g.Op("AddV2", {x, x}), g.Op("Shape", {x})});
  for (int64_t i = 0; i < 350; ++i) {
    const Tensor value = Random(DT_FLOAT, i < 300 ? TensorShape({i % 170, 2}) : TensorShape({i}), i);
    ASSERT_TRUE(Near(g.Run({{x, value}}, {doubled})[0], RunOp("AddV2", {value, value}))) << i;
  }
}

TEST_P(Sessions, RunsAnEditedGraph) {
  const std::string negated = g.Op("Neg", {Int(1)});
  EXPECT_EQ(IntResult({}, negated), -1);
  ThrowIfError(g.impl().graph->UpdateEdge(g.impl().Find(Int(2)).node, 0, g.impl().Find(negated).node, 0));
  EXPECT_EQ(IntResult({}, negated), -2);
}

TEST_P(Sessions, RunsALongChain) {
  const std::string x = g.Placeholder(DT_INT32);
  std::string sum = x;
  for (int i = 0; i < 20000; ++i) sum = g.Op("AddV2", {sum, x});
  EXPECT_EQ(IntResult({{x, Tensor(2)}}, sum), 40002);
}

TEST_P(Sessions, ErrorsNameTheNodeAndTheCause) {
  const std::string x = g.Placeholder(DT_FLOAT, {2});
  const std::string y = g.Op("AddV2", {x, g.Constant(Vec<float>({1, 2}))});
  const auto message = [&](const Feeds& feeds, const std::vector<std::string>& fetches) {
    return std::string(StatusOf(feeds, fetches).message());
  };
  EXPECT_THAT(message({}, {y}), AllOf(HasSubstr("must feed"), HasSubstr(x)));
  EXPECT_THAT(message({{x, Tensor(1)}}, {y}), AllOf(HasSubstr(x), HasSubstr("float"), HasSubstr("int32")));
  EXPECT_THAT(message({{x, Vec<float>({1, 2, 3})}}, {y}),
              AllOf(HasSubstr(y), HasSubstr(x), HasSubstr("wants the shape [2]")));
  EXPECT_THAT(message({{x, Tensor(1.0F)}, {x, Tensor(1.0F)}}, {y}), HasSubstr("more than once"));
  EXPECT_EQ(StatusOf({}, {y + ":1"}).code(), StatusCode::kOutOfRange);
}

TEST_P(Sessions, ListsEveryMissingKernelAtOnce) {
  const std::string first = g.Op("TPUOrdinalSelector", {});
  const std::string second = g.Op("TPUCompilationResult", {});
  const Status status = StatusOf({}, {first, second});
  EXPECT_EQ(status.code(), StatusCode::kUnimplemented);
  EXPECT_THAT(std::string(status.message()), AllOf(HasSubstr("TPUOrdinalSelector"), HasSubstr("TPUCompilationResult")));
}

INSTANTIATE_TEST_SUITE_P(Passes, Sessions, testing::Bool());

}  // namespace
}  // namespace runnel::test
