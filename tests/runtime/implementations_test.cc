// Functions that stand for one another on different devices.

#include "graph/implementations.h"
#include "formats/proto_io.h"
#include "runnel/graph.h"
#include "runtime/graph_text.h"
#include "support/c_session.h"

namespace runnel::test {
namespace {

using namespace text;

// Gives `value`, whatever its argument.
std::string Implementation(std::string_view name, double value, const AttrTexts& attrs, const char* type = "FLOAT") {
  std::string function = Function(name, {{"x", type}}, {{"n:output:0", "FLOAT"}}, {Number("n", value)});
  for (const auto& [key, text] : attrs) function += Format(" attr {{ key: '{}' value {{ s: '{}' }} }}", key, text);
  return function;
}

GraphDef Calling(const std::string& function, const Names& functions) {
  const AttrTexts call = {{"f", Func(function)}, {"Tin", Types({"FLOAT"})}, {"Tout", Types({"FLOAT"})}};
  GraphDef def;
  ParseTextProto(text::Graph({Number("x", 0), text::Node("call", "PartitionedCall", {"x"}, call),
                              text::Node("op", function, {"x"}, {})},
                             functions),
                 def, "the graph");
  return def;
}

void ExpectCallGives(const std::string& function, const Names& functions, float value) {
  GraphDef def = Calling(function, functions);
  for (const char* node : {"call", "op"})
    EXPECT_TRUE(Near(CSession(Serialize(def)).Fetch(node), Tensor(value))) << node;
  *def.mutable_library() = WithCpuImplementations(def.library());
  for (FunctionDef& chosen : *def.mutable_library()->mutable_function()) chosen.clear_attr();
  EXPECT_TRUE(Near(CSession(Serialize(def)).Fetch("call"), Tensor(value)));
}

const std::pair<std::string, std::string> kInterface = {"api_implements", "i"};
const std::pair<std::string, std::string> kCpu = {"api_preferred_device", "CPU"};
const std::pair<std::string, std::string> kGpu = {"api_preferred_device", "GPU"};

TEST(Implementations, ACallRunsTheOneForTheCpu) {
  const Names functions = {Implementation("General", 1, {kInterface}), Implementation("OnGpu", 2, {kInterface, kGpu}),
                           Implementation("OnCpu", 3, {kInterface, kCpu})};
  for (const char* called : {"General", "OnGpu", "OnCpu"}) ExpectCallGives(called, functions, 3);
}

TEST(Implementations, ThoseOfAnotherDeviceInterfaceOrSignatureDoNotCount) {
  ExpectCallGives("General",
                  {Implementation("General", 1, {kInterface}), Implementation("OnGpu", 2, {kInterface, kGpu}),
                   Implementation("Other", 3, {{"api_implements", "j"}, kCpu}),
                   Implementation("OfInts", 4, {kInterface, kCpu}, "INT32")},
                  1);
}

TEST(Implementations, TheHalvesOfAGradientChangeTogether) {
  const auto halves = [](const char* backward_type) -> Names {
    return {Implementation("F", 1, {kInterface, {"backward_function_name", "B"}}),
            Implementation("B", 2, {kInterface, {"forward_function_name", "F"}}),
            Implementation("CpuF", 3, {kInterface, kCpu, {"backward_function_name", "CpuB"}}),
            Implementation("CpuB", 4, {kInterface, kCpu, {"forward_function_name", "CpuF"}}, backward_type)};
  };
  ExpectCallGives("F", halves("FLOAT"), 3);
  ExpectCallGives("B", halves("FLOAT"), 4);
  ExpectCallGives("F", halves("INT32"), 1);
  ExpectCallGives("B", halves("INT32"), 2);
}

}  // namespace
}  // namespace runnel::test
