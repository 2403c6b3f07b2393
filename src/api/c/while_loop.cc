// TF_NewWhile: the caller builds the condition and the body in graphs of their own, which are then copied into the
// loop.

#include "graph/while_loop.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "api/c/graph.h"
#include "runnel/graph_import.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

using GraphPointer = std::unique_ptr<TF_Graph, decltype(&TF_DeleteGraph)>;

// A graph with a placeholder for each loop variable, which it writes to `placeholders`.
GraphPointer NewPart(TF_Graph& parent, Span<TF_Output> inputs, const char* prefix, TF_Output* placeholders) {
  GraphPointer part(TF_NewGraph(), TF_DeleteGraph);
  if (part == nullptr) throw std::bad_alloc();
  part->parent = parent.self.lock();
  part->parent_inputs.assign(inputs.begin(), inputs.end());
  ThrowIfError(part->graph.mutable_flib_def()->AddLibrary(parent.graph.flib_def()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const OutputTensor input = parent.OutputOf(inputs[i]);
    Node* node = nullptr;
    ThrowIfError(NodeBuilder(Format("{}_input{}", prefix, i), "Placeholder")
                     .Attr("dtype", BaseType(input.node->output_type(input.index)))
                     .Finalize(&part->graph, &node));
    placeholders[i] = {ToC(node), 0};
  }
  return part;
}

// Copies a part into the loop, and returns what its `outputs` have become.
std::vector<OutputTensor> CopyPart(TF_Graph& part, const TF_Output* placeholders, Span<const TF_Output> outputs,
                                   const std::string& prefix, const std::vector<OutputTensor>& variables, Node* pivot) {
  ImportGraphDefOptions options{.prefix = prefix, .uniquify_prefix = true, .skip_mapped_nodes = true};
  options.control_dependencies = {pivot->name()};
  for (size_t i = 0; i < variables.size(); ++i) {
    const std::string& name = NodeOf(placeholders[i].oper).name();
    options.input_map[{name, 0}] = {variables[i].node->name(), variables[i].index};
    options.input_map[{name, kControlSlot}] = {variables[i].node->name(), kControlSlot};
  }
  for (const TF_Output& output : outputs) {
    options.return_tensors.emplace_back(part.OutputOf(output).node->name(), output.index);
  }
  GraphDef def;
  part.graph.ToGraphDef(&def);
  ImportGraphDefResults results;
  ThrowIfError(ImportGraphDef(options, std::move(def), &part.parent->graph, nullptr, &results));
  std::vector<OutputTensor> copies;
  for (const auto& [node, index] : results.return_tensors) copies.emplace_back(node, index);
  return copies;
}

void CheckParams(const TF_WhileParams& params) {
  Require(params.cond_graph != nullptr && params.body_graph != nullptr && params.cond_graph->parent != nullptr &&
              params.cond_graph->parent == params.body_graph->parent,
          "the loop's parameters must come from a successful TF_NewWhile");
  Require(params.name != nullptr, "the loop's `name` is not set");
  Require(params.cond_output.oper != nullptr, "the `cond_output` of the loop '{}' is not set", params.name);
  for (int i = 0; i < params.ninputs; ++i) {
    Require(params.body_outputs[i].oper != nullptr, "`body_outputs[{}]` of the loop '{}' is not set", i, params.name);
  }
}

std::vector<OutputTensor> AddLoop(TF_Graph& graph, const TF_WhileParams& params) {
  WhileLoopSpec spec{.frame_name = params.name};
  for (const TF_Output& input : params.cond_graph->parent_inputs) spec.inputs.push_back(graph.OutputOf(input));
  spec.condition = [&](const std::vector<OutputTensor>& variables, Node* pivot) {
    return CopyPart(*params.cond_graph, params.cond_inputs, {params.cond_output}, spec.frame_name + "/cond", variables,
                    pivot)[0];
  };
  spec.body = [&](const std::vector<OutputTensor>& variables, Node* pivot) {
    return CopyPart(*params.body_graph, params.body_inputs, Array(params.body_outputs, params.ninputs, "body outputs"),
                    spec.frame_name + "/body", variables, pivot);
  };
  std::map<std::string, int, std::less<>> counts;
  spec.name_for = [&](std::string_view op) {
    std::string name;
    do {
      const int number = counts[std::string(op)]++;
      name = Format(number == 0 ? "{}/{}" : "{}/{}_{}", spec.frame_name, op, number);
    } while (graph.Find(name) != nullptr);
    return name;
  };
  return AddWhileLoop(graph.graph, spec).outputs;
}

}  // namespace

TF_WhileParams TF_NewWhile(TF_Graph* g, TF_Output* inputs, int ninputs, TF_Status* status) {
  const auto start = [&] {
    const Span<TF_Output> variables = Array(inputs, ninputs, "loop variables");
    Require(ninputs > 0, "a loop needs at least one variable");
    // The inputs of the condition, those of the body, and the body's outputs.
    auto slots = std::make_unique<TF_Output[]>(3 * variables.size());
    TF_Output* const body_inputs = slots.get() + ninputs;
    TF_Output* const body_outputs = body_inputs + ninputs;
    std::fill_n(body_outputs, ninputs, TF_Output{nullptr, -1});
    GraphPointer condition = NewPart(*g, variables, "cond", slots.get());
    GraphPointer body = NewPart(*g, variables, "body", body_inputs);
    return TF_WhileParams{ninputs,        condition.release(), slots.release(), {nullptr, -1},
                          body.release(), body_inputs,         body_outputs,    nullptr};
  };
  return WithGraph(g, status, start, TF_WhileParams{0, nullptr, nullptr, {}, nullptr, nullptr, nullptr, nullptr});
}

void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs) {
  Guard(status, [&] {
    CheckParams(Given(params, "the loop's parameters"));
    Array(outputs, params->ninputs, "outputs");
    TF_Graph& graph = *params->cond_graph->parent;
    const std::lock_guard lock(graph.mutex);
    const int first_id = graph.graph.num_node_ids();
    try {
      std::ranges::transform(AddLoop(graph, *params), outputs, [](const OutputTensor& output) { return ToC(output); });
    } catch (...) {
      graph.RemoveFrom(first_id);
      RethrowWithContext(Format("cannot build the loop '{}'", params->name));
    }
  });
  TF_AbortWhile(params);
}

void TF_AbortWhile(const TF_WhileParams* params) {
  if (params == nullptr) return;
  TF_DeleteGraph(params->cond_graph);
  TF_DeleteGraph(params->body_graph);
  delete[] params->cond_inputs;
}
