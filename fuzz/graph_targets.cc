// A GraphDef and a saved_model.pb: imported, compiled and run.

#include <memory>
#include <optional>

#include "base/tensor_util.h"
#include "formats/checkpoint.h"
#include "formats/files.h"
#include "formats/proto_io.h"
#include "formats/saved_model.h"
#include "mutate_proto.h"
#include "ops/shape_refiner.h"
#include "runnel/graph.h"
#include "runnel/graph_import.h"
#include "runnel/proto/saved_model.pb.h"
#include "runtime/configured_session.h"
#include "runtime/saved_model_loader.h"
#include "targets.h"

namespace runnel::fuzz {
namespace {

// Loops may be endless, and queues may wait.
constexpr int64_t kTimeoutMs = 30;
constexpr int kMostRuns = 6;

struct Feeds {
  Feeds(const Graph& graph, bool constants_too) {
    for (const Node* node : graph.op_nodes()) {
      std::optional<Tensor> value;
      Attempt([&] {
        if (node->type_string() == "Placeholder") {
          PartialTensorShape declared;
          TryGetNodeAttr(node->attrs(), "shape", &declared);
          Dims dims = declared.dim_sizes();
          for (int64_t& size : dims) size = size < 0 ? 2 : size;
          value = Zeros(node->output_type(0), dims);
        } else if (constants_too && node->IsConstant()) {
          Tensor constant;
          if (GetNodeAttr(node->attrs(), "value", &constant).ok()) value = constant;
        }
      });
      if (!value.has_value()) continue;
      endpoints.push_back({node, 0});
      values.push_back(*value);
    }
  }

  std::vector<Endpoint> endpoints;
  std::vector<Tensor> values;
};

bool IsLast(const Node& node) {
  for (const Edge* edge : node.out_edges()) {
    if (edge->dst()->IsOp()) return false;
  }
  return true;
}

void RunLastNodes(GraphSession& session, bool feed_constants) {
  const Feeds feeds(session.graph(), feed_constants);
  std::vector<const Tensor*> values;
  for (const Tensor& value : feeds.values) values.push_back(&value);
  int runs = 0;
  for (const Node* node : session.graph().op_nodes()) {
    if (!IsLast(*node) || node->IsConstant() || ++runs > kMostRuns) continue;
    std::vector<Endpoint> fetches;
    std::vector<Tensor> results(node->num_outputs());
    std::vector<Tensor*> places;
    for (int i = 0; i < node->num_outputs(); ++i) {
      fetches.push_back({node, i});
      places.push_back(&results[i]);
    }
    const RunSpec spec{feeds.endpoints, fetches, {&node, 1}};
    if (!Attempt([&] { session.Run(spec, values, places, {.timeout_ms = kTimeoutMs}); })) continue;
    for (const Tensor& result : results) Inspect(result);
  }
}

void RunGraph(std::string_view bytes) {
  GraphDef def;
  if (Attempt([&] { Require(ParseBinaryProto(bytes, def), "not a graph"); })) ExerciseGraph(def);
}

void RunSavedModel(std::string_view bytes) {
  static const std::string folder = [] {
    WriteCheckpoint(VariablesPrefix(ScratchFolder()), {{"w", Zeros(DT_FLOAT, {2, 2})}});
    return ScratchFolder();
  }();
  Attempt([&] {
    ConfigProto config;
    config.set_intra_op_parallelism_threads(1);
    config.set_operation_timeout_in_ms(kTimeoutMs);
    const auto graph = std::make_shared<Graph>();
    ConfiguredSession session(graph, nullptr, config, folder);
    LoadSavedModelInto(SavedMetaGraph(std::string(bytes), "the input", {"serve"}), folder, *graph, session, nullptr);
    RunLastNodes(session.session(), false);
  });
}

// The samples are text, which can be read; the targets take the binary form, as most users bring.
template <class Message>
std::vector<std::string> Samples(std::string_view pattern) {
  std::vector<std::string> seeds;
  for (const std::string& path : MatchingPaths(JoinPath(RUNNEL_FUZZ_FOLDER, pattern))) {
    Message message;
    ReadTextProtoFile(path, message);
    seeds.push_back(Serialize(message));
  }
  return seeds;
}

}  // namespace

void ExerciseGraph(const GraphDef& def) {
  const auto graph = std::make_shared<Graph>();
  if (!Attempt([&] { ThrowIfError(ImportGraphDef({}, def, graph.get(), nullptr)); })) return;
  ShapeRefiner refiner(*graph);
  for (Node* node : graph->op_nodes()) {
    if (node->num_outputs() > 0) Attempt([&] { refiner.ShapeOf({node, 0}); });
  }
  for (const bool feed_constants : {false, true}) {
    // Without the passes, the rules meet unknown shapes and the kernels meet inputs that nothing else has seen.
    const SessionSettings settings{
        .threads = 1, .optimize = !feed_constants || def.node_size() % 2 == 0, .file_root = ScratchFolder()};
    GraphSession session(graph, nullptr, settings);
    RunLastNodes(session, feed_constants);
  }
}

const Target kGraphTarget{"graph", RunGraph, [] { return Samples<GraphDef>("samples/*.graph.pbtxt"); },
                          MutateSerialized<GraphDef>};
const Target kSavedModelTarget{"saved_model", RunSavedModel,
                               [] { return Samples<SavedModel>("samples/*.model.pbtxt"); },
                               MutateSerialized<SavedModel>};

}  // namespace runnel::fuzz
