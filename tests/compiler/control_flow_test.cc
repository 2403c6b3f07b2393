#include <google/protobuf/text_format.h>

#include <functional>

#include "compiler/modes.h"

namespace runnel::test {
namespace {

using Names = std::vector<std::string>;

class ControlFlow : public BothModes {
 protected:
  std::string Enter(const std::string& x, const std::string& frame, bool constant = false) {
    return g.Op("Enter", {x}, {{"frame_name", frame}, {"is_constant", constant}});
  }

  std::string Merge(const Names& inputs) { return g.Op("Merge", {inputs}); }

  void CloseLoop(const std::string& merge, const std::string& next) {
    const std::string back = g.Op("NextIteration", {next});
    ThrowIfError(g.impl().graph->UpdateEdge(g.impl().Find(back).node, 0, g.impl().Find(merge).node, 1));
  }

  Names While(const std::string& frame, const Names& initial, const std::function<std::string(const Names&)>& test,
              const std::function<Names(const Names&)>& body) {
    Names merges;
    for (const std::string& x : initial) merges.push_back(Merge(Names(2, Enter(x, frame))));
    const std::string again = g.Op("LoopCond", {test(merges)});
    Names inside;
    Names exits;
    for (const std::string& merge : merges) {
      const std::string ways = g.Op("Switch", {merge, again});
      inside.push_back(ways + ":1");
      exits.push_back(g.Op("Exit", {ways}));
    }
    const Names next = body(inside);
    for (size_t i = 0; i < merges.size(); ++i) CloseLoop(merges[i], next[i]);
    return exits;
  }

  std::string Plus(const std::string& x, int32_t number, const std::string& frame) {
    return g.Op("AddV2", {x, Enter(Int(number), frame, true)});
  }

  void AddFunction(const std::string& text) {
    FunctionDef function;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &function));
    ThrowIfError(g.impl().graph->AddFunctionDef(function));
  }

  // A function of one int32 named x, whose result is the tensor `result` of these nodes.
  void AddFunction(const std::string& name, const Names& nodes, const std::string& result,
                   const char* result_type = "DT_INT32") {
    std::string text = Format(
        "signature {{ name: '{}' input_arg {{ name: 'x' type: DT_INT32 }} output_arg {{ name: 'y' type: {} }} }} ret "
        "{{ key: 'y' value: '{}' }}",
        name, result_type, result);
    for (const std::string& node : nodes) text += Format(" node_def {{ {} }}", node);
    AddFunction(text);
  }

  static std::string Number(const char* name, int value) {
    return Format(
        "name: '{}' op: 'Const' attr {{ key: 'dtype' value {{ type: DT_INT32 }} }} attr {{ key: 'value' value {{ "
        "tensor {{ dtype: DT_INT32 int_val: {} }} }} }}",
        name, value);
  }

  static std::string Binary(const char* name, const char* op, const char* a, const char* b) {
    return Format("name: '{}' op: '{}' input: '{}' input: '{}' attr {{ key: 'T' value {{ type: DT_INT32 }} }}", name,
                  op, a, b);
  }
};

TEST_P(ControlFlow, RunsOnlyTheBranchThatIsTaken) {
  const std::string x = g.Placeholder(DT_INT32);
  const std::string ways = g.Op("Switch", {x, g.Op("NotEqual", {x, Int(0)})});
  const std::string quotient = g.Op("Div", {Int(12), ways + ":1"});
  const std::string merged = Merge({g.Op("Sub", {ways, Int(1)}), quotient});
  EXPECT_EQ(IntResult({{x, Tensor(0)}}, merged), -1);
  EXPECT_EQ(IntResult({{x, Tensor(4)}}, merged), 3);
  EXPECT_EQ(IntResult({{x, Tensor(4)}}, merged + ":1"), 1);
  EXPECT_EQ(StatusOf({{x, Tensor(0)}}, {quotient}).code(), StatusCode::kInvalidArgument);
}

TEST_P(ControlFlow, ControlEdgesCarryDeadnessExceptIntoMergeAndControlTrigger) {
  const std::string p = g.Placeholder(DT_BOOL);
  const std::string taken = g.Op("Identity", {g.Op("Switch", {p, p}) + ":1"});
  const Feeds no = {{p, Tensor(false)}};
  EXPECT_FALSE(StatusOf(no, {g.Op("Identity", {Int(1)}, {}, {taken})}).ok());
  EXPECT_EQ(IntResult(no, g.Op("Identity", {Int(2)}, {}, {g.Op("ControlTrigger", {}, {}, {taken})})), 2);
  EXPECT_EQ(IntResult(no, g.Op("Merge", {Names{Int(3)}}, {}, {taken})), 3);
}

TEST_P(ControlFlow, NestsLoops) {
  const std::string n = g.Placeholder(DT_INT32);
  const Names outer = While(
      "outer", {Int(0), Int(0)}, [&](const Names& v) { return g.Op("Less", {v[0], Enter(n, "outer", true)}); },
      [&](const Names& v) {
        const Names inner = While(
            "inner", {v[0], v[1]}, [&](const Names& w) { return g.Op("Greater", {w[0], g.Op("ZerosLike", {w[0]})}); },
            [&](const Names& w) {
              return Names{g.Op("Sub", {w[0], g.Op("OnesLike", {w[0]})}), g.Op("AddV2", {w[0], w[1]})};
            });
        return Names{Plus(v[0], 1, "outer"), inner[1]};
      });
  EXPECT_EQ(IntResult({{n, Tensor(0)}}, outer[1]), 0);
  EXPECT_EQ(IntResult({{n, Tensor(5)}}, outer[1]), 0 + 1 + 3 + 6 + 10);
}

TEST_P(ControlFlow, LoopVariablesMaySwapAndGrow) {
  const Names results = While(
      "f", {Int(0), g.Constant(Vec<float>({1})), g.Constant(Vec<float>({2, 3}))},
      [&](const Names& v) { return g.Op("Less", {v[0], Enter(Int(3), "f", true)}); },
      [&](const Names& v) {
        return Names{Plus(v[0], 1, "f"), v[2], g.Op("ConcatV2", {Names{v[1], v[2]}, Enter(Int(0), "f", true)})};
      });
  EXPECT_TRUE(Near(g.Fetch(results[1]), Vec<float>({2, 3, 1, 2, 3})));
}

TEST_P(ControlFlow, AValueMayLeaveALoopEarly) {
  std::string early;
  const Names results = While(
      "f", {Int(0)}, [&](const Names& v) { return g.Op("Less", {v[0], Enter(Int(9), "f", true)}); },
      [&](const Names& v) {
        early = g.Op("Exit",
                     {g.Op("Switch", {Plus(v[0], 100, "f"), g.Op("Equal", {v[0], Enter(Int(4), "f", true)})}) + ":1"});
        return Names{Plus(v[0], 1, "f")};
      });
  const std::vector<Tensor> both = g.Run({}, {results[0], early});
  EXPECT_EQ(both[0].item<int32_t>(), 9);
  EXPECT_EQ(both[1].item<int32_t>(), 104);
}

TEST_P(ControlFlow, ALoopOnADeadBranchIsDead) {
  const std::string p = g.Placeholder(DT_BOOL);
  const std::string ways = g.Op("Switch", {Int(0), p});
  const Names results = While(
      "f", {ways + ":1"}, [&](const Names& v) { return g.Op("Less", {v[0], Enter(Int(7), "f", true)}); },
      [&](const Names& v) { return Names{Plus(v[0], 1, "f")}; });
  const std::string merged = Merge({ways, results[0]});
  EXPECT_EQ(IntResult({{p, Tensor(true)}}, merged), 7);
  EXPECT_EQ(IntResult({{p, Tensor(false)}}, merged), 0);
}

TEST_P(ControlFlow, RefusesEdgesAcrossFramesAndCycles) {
  const std::string inside = Enter(Int(1), "f");
  EXPECT_EQ(StatusOf({}, {inside}).code(), StatusCode::kInvalidArgument);
  EXPECT_EQ(StatusOf({}, {g.Op("Exit", {g.Op("AddV2", {inside, Int(1)})})}).code(), StatusCode::kInvalidArgument);
  const std::string first = g.Op("Neg", {Int(1)});
  const std::string second = g.Op("Neg", {first});
  ThrowIfError(g.impl().graph->UpdateEdge(g.impl().Find(second).node, 0, g.impl().Find(first).node, 0));
  EXPECT_NE(StatusOf({}, {second}).message().find("cycle"), std::string::npos);
}

TEST_P(ControlFlow, InlinesIfCaseAndWhile) {
  AddFunction("Twice", {Binary("sum", "AddV2", "x", "x")}, "sum:z:0");
  AddFunction("Square_", {Binary("product", "Mul", "x", "x")}, "product:z:0");
  AddFunction("Small", {Number("limit", 100), Binary("less", "Less", "x", "limit:output:0")}, "less:z:0", "DT_BOOL");
  const FunctionAttr twice{"Twice"};
  const FunctionAttr square{"Square_"};
  const std::vector<DataType> one_int = {DT_INT32};
  const std::string x = g.Placeholder(DT_INT32);
  const std::string chosen =
      g.Op("If", {x, Names{Int(5)}}, {{"then_branch", twice}, {"else_branch", square}, {"Tout", one_int}});
  const std::string indexed =
      g.Op("Case", {x, Names{Int(5)}}, {{"branches", std::vector{twice, square}}, {"Tout", one_int}});
  const std::string doubled = g.Op("While", {Names{x}}, {{"cond", FunctionAttr{"Small"}}, {"body", twice}});
  EXPECT_EQ(IntResult({{x, Tensor(0)}}, chosen), 25);
  EXPECT_EQ(IntResult({{x, Tensor(3)}}, chosen), 10);
  EXPECT_EQ(IntResult({{x, Tensor(0)}}, indexed), 10);
  EXPECT_EQ(IntResult({{x, Tensor(-7)}}, indexed), 25);
  EXPECT_EQ(IntResult({{x, Tensor(3)}}, doubled), 192);
}

TEST_P(ControlFlow, RecursesUpToALimit) {
  const std::string int_list = "value { list { type: DT_INT32 } }";
  AddFunction("Zero", {}, "x");
  AddFunction("Step",
              {Number("one", 1), Binary("less", "Sub", "x", "one:output:0"),
               "name: 'rest' op: 'Total' input: 'less:z:0'", Binary("sum", "AddV2", "x", "rest:y:0")},
              "sum:z:0");
  AddFunction("Total",
              {Format("name: 'if' op: 'If' input: 'x' input: 'x' attr {{ key: 'Tcond' value {{ type: DT_INT32 }} }} "
                      "attr {{ key: 'Tin' {} }} attr {{ key: 'Tout' {} }} "
                      "attr {{ key: 'then_branch' value {{ func {{ name: 'Step' }} }} }} attr {{ key: 'else_branch' "
                      "value {{ func {{ name: 'Zero' }} }} }}",
                      int_list, int_list)},
              "if:output:0");
  const std::string x = g.Placeholder(DT_INT32);
  const std::string total = g.Op("Total", {x});
  EXPECT_EQ(IntResult({{x, Tensor(200)}}, total), 20100);
  const Status endless = StatusOf({{x, Tensor(-1)}}, {total});
  EXPECT_EQ(endless.code(), StatusCode::kResourceExhausted);
  EXPECT_LT(endless.message().size(), 500);
}

TEST_P(ControlFlow, FunctionsThatEachCallTheNextTwiceDoNotBlowUp) {
  AddFunction("F0", {Number("one", 1), Binary("sum", "AddV2", "x", "one:output:0")}, "sum:z:0");
  for (int level = 1; level <= 60; ++level) {
    AddFunction(
        Format("F{}", level),
        {Format("name: 'a' op: 'F{}' input: 'x'", level - 1), Format("name: 'b' op: 'F{}' input: 'a:y:0'", level - 1)},
        "b:y:0");
  }
  const std::string x = g.Placeholder(DT_INT32);
  EXPECT_EQ(IntResult({{x, Tensor(0)}}, g.Op("F15", {x})), 1 << 15);
  const std::string endless = g.Op("F60", {x});
  EXPECT_EQ(Catch([&] { g.impl().Run({{x, Tensor(0)}}, {endless}, {}, {.timeout_ms = 50}); }).code(),
            StatusCode::kDeadlineExceeded);
}

INSTANTIATE_TEST_SUITE_P(Passes, ControlFlow, testing::Bool());

}  // namespace
}  // namespace runnel::test
