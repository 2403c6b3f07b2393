// The bytecode of a StableHLO module: it is read, translated and run on zeros.

#include <filesystem>

#include "formats/files.h"
#include "graph/stablehlo/module.h"
#include "runnel/attr_value.h"
#include "runnel/proto/graph.pb.h"
#include "targets.h"

namespace runnel::fuzz {
namespace {

NodeDef CallOf(std::string_view bytes, GraphDef& graph) {
  constexpr int64_t kOpenSize = 2;
  const stablehlo::Module module = stablehlo::ReadModule(bytes);
  const stablehlo::Block& main = module.Function("main");
  NodeDef call;
  call.set_name("call");
  call.set_op("XlaCallModule");
  std::vector<DataType> inputs;
  std::vector<DataType> outputs;
  for (const int value : main.arguments) {
    stablehlo::Type type = module.types[value];
    for (int64_t& size : type.dims) size = size < 0 ? kOpenSize : size;
    TensorProto zeros;
    zeros.set_dtype(type.element);
    for (const int64_t size : type.dims) zeros.mutable_tensor_shape()->add_dim()->set_size(size);
    NodeDef& constant = *graph.add_node();
    constant.set_name(Format("input{}", inputs.size()));
    constant.set_op("Const");
    AddNodeAttr("dtype", type.element, &constant);
    AddNodeAttr("value", zeros, &constant);
    call.add_input(constant.name());
    inputs.push_back(type.element);
  }
  for (const int value : main.results) outputs.push_back(module.types[value].element);
  AddNodeAttr("version", 9, &call);
  AddNodeAttr("module", bytes, &call);
  AddNodeAttr("Tin", inputs, &call);
  AddNodeAttr("Tout", outputs, &call);
  AddNodeAttr("Sout", std::vector<PartialTensorShape>(outputs.size()), &call);
  return call;
}

void Run(std::string_view bytes) {
  GraphDef graph;
  NodeDef call;
  if (!Attempt([&] { call = CallOf(bytes, graph); })) return;
  *graph.add_node() = std::move(call);
  ExerciseGraph(graph);
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const auto& entry : std::filesystem::directory_iterator(RUNNEL_FUZZ_FOLDER "/samples")) {
    if (entry.path().extension() == ".mlirbc") seeds.push_back(ReadWholeFile(entry.path().string()));
  }
  return seeds;
}

}  // namespace

const Target kStableHloTarget{"stablehlo", Run, Seeds};

}  // namespace runnel::fuzz
