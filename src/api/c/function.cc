#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/c/graph.h"
#include "formats/proto_io.h"
#include "graph/make_function.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

std::vector<OutputTensor> OutputsOf(const TF_Graph& graph, const TF_Output* outputs, int count, const char* what) {
  std::vector<OutputTensor> tensors;
  for (const TF_Output& output : Array(outputs, count, what)) tensors.push_back(graph.OutputOf(output));
  return tensors;
}

std::vector<const Node*> NodesOf(const TF_Graph& graph, const TF_Operation* const* opers, int count, const char* what) {
  std::vector<const Node*> nodes;
  for (const TF_Operation* oper : Array(opers, count, what)) nodes.push_back(&graph.NodeOf(oper));
  return nodes;
}

std::vector<std::string> NamesOf(const char* const* names, int count) {
  std::vector<std::string> all;
  for (int i = 0; names != nullptr && i < count; ++i) all.emplace_back(Text(names[i], "an output's name"));
  return all;
}

// Every op that is not an argument.
std::vector<const Node*> WholeBody(const Graph& graph, const std::vector<OutputTensor>& inputs) {
  std::vector<bool> is_input(graph.num_node_ids());
  for (const OutputTensor& input : inputs) {
    Require(input.node->num_outputs() == 1, "'{}' has several outputs, so the function's operations must be listed",
            input.node->name());
    is_input[input.node->id()] = true;
  }
  std::vector<const Node*> body;
  for (const Node* node : graph.op_nodes()) {
    if (!is_input[node->id()]) body.push_back(node);
  }
  return body;
}

FunctionDef& DefOf(TF_Function* function) { return Given(function, "the function").def; }

}  // namespace

TF_Function* TF_GraphToFunction(const TF_Graph* fn_body, const char* fn_name, unsigned char append_hash_to_fn_name,
                                int num_opers, const TF_Operation* const* opers, int ninputs, const TF_Output* inputs,
                                int noutputs, const TF_Output* outputs, const char* const* output_names,
                                const TF_FunctionOptions* opts, const char* description, TF_Status* status) {
  return TF_GraphToFunctionWithControlOutputs(fn_body, fn_name, append_hash_to_fn_name, num_opers, opers, ninputs,
                                              inputs, noutputs, outputs, output_names, 0, nullptr, nullptr, opts,
                                              description, status);
}

TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* fn_body, const char* fn_name, unsigned char append_hash_to_fn_name, int num_opers,
    const TF_Operation* const* opers, int ninputs, const TF_Output* inputs, int noutputs, const TF_Output* outputs,
    const char* const* output_names, int ncontrol_outputs, const TF_Operation* const* control_outputs,
    const char* const* control_output_names, const TF_FunctionOptions* /*opts*/, const char* description,
    TF_Status* status) {
  return WithGraph(fn_body, status, [&] {
    FunctionSpecification spec{
        .name = std::string(Text(fn_name, "the function's name")),
        .inputs = OutputsOf(*fn_body, inputs, ninputs, "inputs"),
        .outputs = OutputsOf(*fn_body, outputs, noutputs, "outputs"),
        .output_names = NamesOf(output_names, noutputs),
        .control_outputs = NodesOf(*fn_body, control_outputs, ncontrol_outputs, "control outputs"),
        .control_output_names = NamesOf(control_output_names, ncontrol_outputs)};
    spec.body =
        num_opers == -1 ? WholeBody(fn_body->graph, spec.inputs) : NodesOf(*fn_body, opers, num_opers, "operations");
    FunctionDef def = MakeFunction(spec);
    OpDef& signature = *def.mutable_signature();
    signature.set_description(std::string(TextOrEmpty(description)));
    if (append_hash_to_fn_name != 0)
      signature.set_name(Format("{}_{:016x}", spec.name, std::hash<std::string>()(Serialize(def))));
    return new TF_Function{std::move(def)};
  });
}

TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len, TF_Status* status) {
  return Guard(status, [&] {
    auto function = std::make_unique<TF_Function>();
    Parse(Bytes(proto, proto_len, "the FunctionDef"), function->def);
    return function.release();
  });
}

void TF_DeleteFunction(TF_Function* func) { delete func; }

const char* TF_FunctionName(TF_Function* func) {
  return func != nullptr ? func->def.signature().name().c_str() : nullptr;
}

void TF_FunctionToFunctionDef(TF_Function* func, TF_Buffer* output_func_def, TF_Status* status) {
  Guard(status, [&] { Fill(output_func_def, DefOf(func)); });
}

void TF_FunctionSetAttrValueProto(TF_Function* func, const char* attr_name, const void* proto, size_t proto_len,
                                  TF_Status* status) {
  Guard(status, [&] {
    AttrValue value;
    Parse(Bytes(proto, proto_len, "the value"), value);
    (*DefOf(func).mutable_attr())[&Given(attr_name, "the attribute's name")] = std::move(value);
  });
}

void TF_FunctionGetAttrValueProto(TF_Function* func, const char* attr_name, TF_Buffer* output_attr_value,
                                  TF_Status* status) {
  Guard(status, [&] {
    const AttrValue* value = AttrSlice(&DefOf(func).attr()).Find(Text(attr_name, "the attribute's name"));
    Require(value != nullptr, "Function '{}' has no attr named '{}'.", TF_FunctionName(func), attr_name);
    Fill(output_attr_value, *value);
  });
}

void TF_GraphCopyFunction(TF_Graph* g, const TF_Function* func, const TF_Function* grad, TF_Status* status) {
  WithGraph(g, status, [&] {
    FunctionDefLibrary library;
    *library.add_function() = Given(func, "the function").def;
    if (grad != nullptr) {
      *library.add_function() = grad->def;
      GradientDef& gradient = *library.add_gradient();
      gradient.set_function_name(func->def.signature().name());
      gradient.set_gradient_func(grad->def.signature().name());
    }
    ThrowIfError(g->graph.AddFunctionLibrary(std::move(library)));
  });
}

int TF_GraphNumFunctions(TF_Graph* g) {
  return WithGraph(g, nullptr, [&] { return g->graph.flib_def().num_functions(); });
}

int TF_GraphGetFunctions(TF_Graph* g, TF_Function** funcs, int max_func, TF_Status* status) {
  return WithGraph(g, status, [&] {
    const std::vector<std::string> names = g->graph.flib_def().ListFunctionNames();
    const Span<TF_Function*> places = Array(funcs, std::min<int64_t>(max_func, std::ssize(names)), "functions");
    std::vector<std::unique_ptr<TF_Function>> copies;
    for (size_t i = 0; i < places.size(); ++i) {
      const FunctionDef* def = nullptr;
      ThrowIfError(g->graph.flib_def().LookUpFunction(names[i], &def));
      copies.push_back(std::make_unique<TF_Function>(TF_Function{*def}));
    }
    for (size_t i = 0; i < places.size(); ++i) places[i] = copies[i].release();
    return static_cast<int>(places.size());
  });
}
