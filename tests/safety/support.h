#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "support/c_session.h"

namespace runnel::test {

// relu(x * weights) and its sum, large enough to be split between threads. `set_weights` takes `new_weights`.
struct DenseModel {
  static constexpr int64_t kWidth = 192;

  DenseModel();
  static Tensor Input(int64_t rows) { return Random(DT_FLOAT, {rows, kWidth}, rows); }
  static Tensor Weights(uint64_t seed) { return Random(DT_FLOAT, {kWidth, kWidth}, seed); }
  void SetWeights(const CSession& session, uint64_t seed) const {
    session.Run({{new_weights, Weights(seed)}}, {}, {set_weights});
  }

  std::string graph_def;
  std::string x, y, sum, new_weights, set_weights;
};

// Adds functions, written as a FunctionDefLibrary in text.
void AddFunctions(TestGraph& graph, const std::string& text);
// A function from an int32 `x` to `result`, with these node_defs.
std::string IntFunction(std::string_view name, std::string_view nodes, std::string_view result);
inline constexpr char kNegateNode[] =
    R"(node_def { name: "n" op: "Neg" input: "x" attr { key: "T" value { type: DT_INT32 } } })";

// The entries of a folder under /proc/self, such as "task" or "fd".
int CountOwn(const char* folder);
// Waits for something that takes milliseconds, and gives up only after many seconds.
bool Eventually(FunctionRef<bool()> holds);

testing::AssertionResult Says(const Status& status, StatusCode code,
                              std::initializer_list<std::string_view> words = {});

}  // namespace runnel::test
