#include <algorithm>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "api/c/graph.h"
#include "formats/proto_io.h"
#include "graph/versions.h"
#include "ops/shape_refiner.h"
#include "runnel/graph_import.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace runnel;
using namespace runnel::capi;

struct TF_ImportGraphDefOptions {
  ImportGraphDefOptions options;
  // The first mistake in a call that has no status, for the import to report.
  Status mistake;
};

struct TF_ImportGraphDefResults {
  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> operations;
  std::vector<SafeTensorId> unused;
  std::vector<const char*> unused_names;
  std::vector<int> unused_indices;
};

namespace {

template <class Change>
void Edit(TF_ImportGraphDefOptions* opts, Change change) {
  if (opts != nullptr) opts->mistake.Update(Catch([&] { change(opts->options); }));
}

GraphDef ParseGraph(const TF_Buffer* buffer) {
  const std::string_view bytes = Bytes(buffer, "the GraphDef");
  GraphDef def;
  Parse(bytes, def);
  // Other kinds of model start with a number here, and may parse as a graph without nodes.
  if (def.node_size() == 0 && bytes.starts_with('\x08')) Reject("{}", WhyNotBinaryProto(bytes, def));
  return def;
}

std::unique_ptr<TF_ImportGraphDefResults> Import(TF_Graph* graph, GraphDef def, const TF_ImportGraphDefOptions* opts) {
  const TF_ImportGraphDefOptions defaults;
  if (opts == nullptr) opts = &defaults;
  ThrowIfError(opts->mistake);
  ImportGraphDefResults found;
  {
    const std::lock_guard lock(Given(graph, "the graph").mutex);
    // Shapes are inferred on demand, and an old GraphDef must not change what the placeholders that are there declare.
    if (EmptyShapeMeansAny("Placeholder", def.versions())) {
      for (Node* node : graph->graph.op_nodes()) {
        if (node->type_string() == "Placeholder") graph->shapes().ShapeOf({node, 0});
      }
    }
    ThrowIfError(ImportGraphDef(opts->options, std::move(def), &graph->graph, nullptr, &found));
  }
  auto results = std::make_unique<TF_ImportGraphDefResults>();
  for (const auto& [node, index] : found.return_tensors) results->outputs.push_back({ToC(node), index});
  for (const Node* node : found.return_nodes) results->operations.push_back(ToC(node));
  results->unused = std::move(found.missing_unused_input_map_keys);
  for (const SafeTensorId& key : results->unused) {
    results->unused_names.push_back(key.node().c_str());
    results->unused_indices.push_back(key.index());
  }
  return results;
}

template <class T>
void Lend(TF_ImportGraphDefResults* results, std::vector<T> TF_ImportGraphDefResults::* list, int* count, T** first) {
  if (count != nullptr) *count = results != nullptr ? static_cast<int>((results->*list).size()) : 0;
  if (first != nullptr) *first = results != nullptr ? (results->*list).data() : nullptr;
}

}  // namespace

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return new (std::nothrow) TF_ImportGraphDefOptions; }

void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* opts) { delete opts; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* opts, const char* prefix) {
  Edit(opts, [&](auto& options) { options.prefix = TextOrEmpty(prefix); });
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* opts, const char* device) {
  Edit(opts, [&](auto& options) { options.default_device = TextOrEmpty(device); });
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* opts, unsigned char uniquify_names) {
  if (opts != nullptr) opts->options.uniquify_names = uniquify_names != 0;
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* opts, unsigned char uniquify_prefix) {
  if (opts != nullptr) opts->options.uniquify_prefix = uniquify_prefix != 0;
}

void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions* opts, unsigned char enable) {
  if (opts != nullptr) opts->options.validate_colocation_constraints = enable != 0;
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* opts, const char* src_name, int src_index,
                                             TF_Output dst) {
  Edit(opts, [&](auto& options) {
    options.input_map[{Text(src_name, "a mapping's name"), src_index}] = {NodeOf(dst.oper).name(), dst.index};
  });
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* opts, const char* src_name,
                                                    TF_Operation* dst) {
  TF_ImportGraphDefOptionsAddInputMapping(opts, src_name, kControlSlot, {dst, kControlSlot});
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* opts, TF_Operation* oper) {
  Edit(opts, [&](auto& options) { options.control_dependencies.push_back(NodeOf(oper).name()); });
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* opts, const char* oper_name, int index) {
  Edit(opts, [&](auto& options) { options.return_tensors.emplace_back(Text(oper_name, "an output's name"), index); });
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* opts) {
  return opts != nullptr ? static_cast<int>(opts->options.return_tensors.size()) : 0;
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* opts, const char* oper_name) {
  Edit(opts, [&](auto& options) { options.return_nodes.emplace_back(Text(oper_name, "an operation's name")); });
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* opts) {
  return opts != nullptr ? static_cast<int>(opts->options.return_nodes.size()) : 0;
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
                            TF_Status* status) {
  Guard(status, [&] { Import(graph, ParseGraph(graph_def), options); });
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options, TF_Output* return_outputs,
                                             int num_return_outputs, TF_Status* status) {
  Guard(status, [&] {
    const Span<TF_Output> outputs = Array(return_outputs, num_return_outputs, "return outputs");
    const int wanted = TF_ImportGraphDefOptionsNumReturnOutputs(options);
    Require(num_return_outputs == wanted, "the options ask for {} outputs, but there is room for {}", wanted,
            num_return_outputs);
    const auto results = Import(graph, ParseGraph(graph_def), options);
    std::copy(results->outputs.begin(), results->outputs.end(), outputs.begin());
  });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph, const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  return Guard(status, [&] { return Import(graph, ParseGraph(graph_def), options).release(); });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(TF_Graph* graph, const TF_Buffer* graph_def,
                                                                           const TF_ImportGraphDefOptions* options,
                                                                           TF_Status* status) {
  return Guard(status, [&] {
    const auto* def = static_cast<const GraphDef*>(Given(graph_def, "the GraphDef").data);
    return Import(graph, Given(def, "the GraphDef"), options).release();
  });
}

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* num_outputs, TF_Output** outputs) {
  Lend(results, &TF_ImportGraphDefResults::outputs, num_outputs, outputs);
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* num_opers,
                                              TF_Operation*** opers) {
  Lend(results, &TF_ImportGraphDefResults::operations, num_opers, opers);
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results, int* num_mappings,
                                                        const char*** src_names, int** src_indexes) {
  Lend(results, &TF_ImportGraphDefResults::unused_names, num_mappings, src_names);
  Lend(results, &TF_ImportGraphDefResults::unused_indices, num_mappings, src_indexes);
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }
