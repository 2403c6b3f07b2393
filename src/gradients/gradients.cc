#include "gradients/gradients.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "gradients/sweep.h"
#include "ops/op.h"

namespace runnel {
namespace gradients {
namespace {

void CheckRequest(const Graph& graph, const GradientRequest& request) {
  Require(IsValidNodeName(request.prefix), "'{}' cannot start the name of a node", request.prefix);
  Require(request.seeds.empty() || request.seeds.size() == request.ys.size(),
          "there must be an initial gradient for each of the {} outputs, but there are {}", request.ys.size(),
          request.seeds.size());
  for (const auto* tensors : {&request.ys, &request.xs, &request.seeds}) {
    for (const OutputTensor& tensor : *tensors) ThrowIfError(graph.IsValidOutputTensor(tensor.node, tensor.index));
  }
  for (const Node* earlier : request.after) ThrowIfError(graph.IsValidNode(earlier));
  for (size_t i = 0; i < request.seeds.size(); ++i) {
    Require(TypeOf(request.seeds[i]) == TypeOf(request.ys[i]), "the initial gradient of '{}' must be {}, but is {}",
            NameOf(request.ys[i]), TypeOf(request.ys[i]), TypeOf(request.seeds[i]));
  }
}

// A y such as that of ArgMax is a mistake, unlike an index somewhere on the way.
void RequireDifferentiable(Body& body, OutputTensor y) {
  const OpRecord* record = FindOpRecord(y.node->type_string());
  if (!DataTypeIsInteger(TypeOf(y)) || (record != nullptr && (record->flags & kShapeOnly) != 0)) return;
  for (int i = 0; i < y.node->num_inputs(); ++i) {
    if (body.Needs(y) || !body.slot(InputOf(*y.node, i)).varies || !IsContinuous(TypeOf(InputOf(*y.node, i)))) continue;
    Fail(StatusCode::kNotFound, "No gradient defined for op: {}. Its output '{}' is an integer", y.node->type_string(),
         NameOf(y));
  }
}

void Seed(Region& region, OutputTensor y, const OutputTensor* seed) {
  FlowLayout& layout = region.body().layout();
  const Condition condition = layout.ConditionOf(y);
  Draft& draft = region.draft();
  draft.set_origin(*y.node);
  const Expr first = seed != nullptr ? draft.Outside(region.work().tape.Given(*seed))
                                     : draft.Op(region.ScopeOf(condition), "OnesLike", {region.See(y)});
  region.Add(y, first, condition);
}

// Adds the gradients that `forward` has marked. Functions go into `library`.
std::vector<OutputTensor> AddMarkedGradients(Forward& forward, FunctionLibraryDefinition& library,
                                             const GradientRequest& request) {
  Body& body = forward.root();
  FlowLayout& layout = body.layout();
  for (const auto* tensors : {&request.ys, &request.xs}) {
    for (const OutputTensor& tensor : *tensors) {
      Require(!forward.Reaches(*tensor.node) || &layout.FrameOf(*tensor.node) == &layout.top(),
              "'{}' is inside a loop, where it has a value for each iteration; use the loop's inputs and outputs",
              NameOf(tensor));
    }
  }
  Work work{library, Draft(library)};
  Draft& draft = work.draft;
  Region region(work, body, layout.top(), draft.top(), {});
  for (size_t i = 0; i < request.ys.size(); ++i) {
    if (body.Needs(request.ys[i])) Seed(region, request.ys[i], request.seeds.empty() ? nullptr : &request.seeds[i]);
  }
  Sweep(region);

  std::vector<Expr> results;
  std::vector<size_t> positions;
  for (size_t i = 0; i < request.xs.size(); ++i) {
    const OutputTensor x = request.xs[i];
    draft.set_origin(*x.node);
    const std::optional<Expr> total = forward.Reaches(*x.node) ? region.Total(x) : std::nullopt;
    if (!total) continue;
    results.push_back(draft.Op(region.ScopeOf(layout.ConditionOf(x)), "Identity", {*total}));
    positions.push_back(i);
  }
  draft.Prune(results);
  work.tape.Apply(library, request.prefix);
  const std::vector<OutputTensor> tensors = draft.Commit(body.graph(), request, results);
  std::vector<OutputTensor> gradients(request.xs.size());
  for (size_t i = 0; i < tensors.size(); ++i) gradients[positions[i]] = tensors[i];
  return gradients;
}

Node* AddOp(Graph& graph, const NameAttrList& op, Span<const OutputTensor> inputs) {
  NodeDef def;
  def.set_name(Format("node{}", graph.num_node_ids()));
  def.set_op(op.name());
  *def.mutable_attr() = op.attr();
  return AddConnectedNode(graph, std::move(def), inputs);
}

OutputTensor AddZeros(Graph& graph, OutputTensor x, DataType type) {
  const auto add = [&](const char* name, const char* type_attr, OutputTensor input) {
    NameAttrList op;
    op.set_name(name);
    (*op.mutable_attr())[type_attr].set_type(type);
    return OutputTensor(AddOp(graph, op, {input}), 0);
  };
  if (TypeOf(x) == DT_RESOURCE && type != DT_RESOURCE) x = add("ReadVariableOp", "dtype", x);
  Require(TypeOf(x) == type, "an input of type {} cannot have a gradient of type {}", TypeOf(x), type);
  return type == DT_RESOURCE ? x : add("ZerosLike", "T", x);
}

}  // namespace

NameAttrList NestedGradientFunction(FunctionLibraryDefinition& library, const NameAttrList& f, DataTypeSlice inputs,
                                    DataTypeSlice outputs, int depth) {
  if (const std::string given = library.FindGradient(f.name()); !given.empty()) {
    NameAttrList gradient = f;
    gradient.set_name(given);
    return gradient;
  }
  FunctionGraph function(library);
  std::vector<OutputTensor> arguments;
  for (const DataType type : inputs) arguments.push_back(function.AddArgument(type));
  const Span<const OutputTensor> xs = Span<const OutputTensor>(arguments).subspan(0, outputs.size());
  Node* call = AddOp(function.graph(), f, xs);
  DataTypeVector wanted = call->input_types();
  wanted.insert(wanted.end(), call->output_types().begin(), call->output_types().end());
  Require(outputs.size() == call->num_inputs() && std::ranges::equal(wanted, inputs),
          "the gradient of '{}' must take its {} inputs and the gradients of its {} outputs, and give a gradient for "
          "each input",
          f.name(), call->num_inputs(), call->num_outputs());

  GradientRequest request{.prefix = "gradients"};
  std::copy_if(xs.begin(), xs.end(), std::back_inserter(request.xs), [](auto x) { return IsContinuous(TypeOf(x)); });
  for (int i = 0; i < call->num_outputs(); ++i) {
    if (!IsContinuous(call->output_type(i)) || call->output_type(i) == DT_RESOURCE) continue;
    request.ys.emplace_back(call, i);
    request.seeds.push_back(arguments[xs.size() + i]);
  }
  Forward forward(function.graph(), library, request.ys, request.xs, depth);
  const std::vector<OutputTensor> found = AddMarkedGradients(forward, library, request);
  auto next = found.begin();
  for (size_t i = 0; i < xs.size(); ++i) {
    const OutputTensor gradient = IsContinuous(TypeOf(xs[i])) ? *next++ : OutputTensor();
    function.AddResult(gradient.node != nullptr ? gradient : AddZeros(function.graph(), xs[i], outputs[i]));
  }
  return function.Store(f.name() + "_gradient");
}

}  // namespace gradients

std::string UnusedPrefix(const Graph& graph, std::string_view wanted) {
  std::unordered_set<std::string_view> used;
  for (const Node* node : graph.op_nodes()) {
    const std::string_view name = node->name();
    if (name.starts_with(wanted)) used.insert(name.substr(0, name.find('/', wanted.size())));
  }
  std::string prefix(wanted);
  for (int n = 1; used.contains(prefix); ++n) prefix = Format("{}_{}", wanted, n);
  return prefix;
}

std::vector<OutputTensor> AddGradients(Graph& graph, const GradientRequest& request) {
  gradients::CheckRequest(graph, request);
  FunctionLibraryDefinition& library = *graph.mutable_flib_def();
  gradients::Forward forward(graph, library, request.ys, request.xs, 0);
  for (const OutputTensor& x : request.xs) {
    Require(forward.Reaches(*x.node), "cannot compute the gradient for '{}', since no output depends on it",
            gradients::NameOf(x));
  }
  for (const OutputTensor& y : request.ys) gradients::RequireDifferentiable(forward.root(), y);
  return gradients::AddMarkedGradients(forward, library, request);
}

NameAttrList GradientFunction(FunctionLibraryDefinition& library, const NameAttrList& f, DataTypeSlice inputs,
                              DataTypeSlice outputs) {
  return gradients::NestedGradientFunction(library, f, inputs, outputs, 0);
}

}  // namespace runnel
