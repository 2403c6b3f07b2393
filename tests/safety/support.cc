#include "safety/support.h"

#include <thread>

#include "formats/files.h"
#include "formats/proto_io.h"
#include "support/test_graph.h"

namespace runnel::test {

DenseModel::DenseModel() {
  TestGraph g;
  x = g.Placeholder(DT_FLOAT, {-1, kWidth});
  new_weights = g.Placeholder(DT_FLOAT);
  const std::string weights = g.Op("VarHandleOp", {}, {{"dtype", DT_FLOAT}, {"shape", TensorShape({kWidth, kWidth})}});
  set_weights = g.Op("AssignVariableOp", {weights, new_weights});
  y = g.Op("Relu", {g.Op("MatMul", {x, g.Op("ReadVariableOp", {weights}, {{"dtype", DT_FLOAT}})})});
  sum = g.Op("Sum", {y, g.Constant(Vec({0, 1}))});
  graph_def = SerializedGraph(g);
}

void AddFunctions(TestGraph& graph, const std::string& text) {
  FunctionDefLibrary library;
  ParseTextProto(text, library, "the functions");
  ThrowIfError(graph.impl().graph->AddFunctionLibrary(library));
}

std::string IntFunction(std::string_view name, std::string_view nodes, std::string_view result) {
  return Format(R"(function {{ signature {{ name: "{}" input_arg {{ name: "x" type: DT_INT32 }}
                   output_arg {{ name: "y" type: DT_INT32 }} }} {} ret {{ key: "y" value: "{}" }} }})",
                name, nodes, result);
}

int CountOwn(const char* folder) { return static_cast<int>(MatchingPaths(Format("/proc/self/{}/*", folder)).size()); }

bool Eventually(FunctionRef<bool()> holds) {
  for (int tries = 0; tries < 10000; ++tries) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

testing::AssertionResult Says(const Status& status, StatusCode code, std::initializer_list<std::string_view> words) {
  const std::string text = status.ToString();
  const auto is_there = [&](std::string_view word) { return text.find(word) != std::string::npos; };
  if (status.code() == code && std::ranges::all_of(words, is_there)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << text.substr(0, 1000);
}

}  // namespace runnel::test
