// The gradient of a loop is a loop that undoes its iterations, the last one first. Both generations come to the same.

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/tensor_util.h"
#include "gradients/sweep.h"

namespace runnel::gradients {
namespace {

// A value that a loop carries from iteration to iteration, or that it only reads.
struct LoopVariable {
  OutputTensor first;    // Outside.
  OutputTensor current;  // Inside, at the start of an iteration and at its end.
  OutputTensor next;
  bool invariant;
  std::vector<OutputTensor> results;  // Outside.
  OutputTensor last;                  // Inside: what an Exit would take, where there is none.
};

// Empty if nothing has arrived.
std::vector<Expr> ResultGradients(Region& region, const LoopVariable& variable) {
  std::vector<Expr> terms;
  for (const OutputTensor& result : variable.results) {
    if (const std::optional<Expr> total = region.Total(result)) terms.push_back(*total);
  }
  return terms;
}

Expr LastValue(Region& region, Extension& extension, const LoopVariable& variable) {
  if (!variable.results.empty()) return region.See(variable.results[0]);
  if (variable.last.node == nullptr) {
    Fail(StatusCode::kUnimplemented, "the loop variable '{}' does not pass through a Switch on the loop's condition",
         variable.current.node->name());
  }
  return region.See(region.work().tape.AddExit(extension, variable.last));
}

// The matrices that `rows` is in all the iterations, one under another. `width` is a vector of their number of columns.
Expr AllRows(Draft& draft, Scope::Loop& loop, Expr rows, Expr width) {
  const Scope& scope = *loop.outer;
  const Attrs type = {{"element_dtype", draft.type(rows)}};
  const Expr shape = draft.Op(
      scope, "ConcatV2", {std::vector{draft.Constant(IntVector({-1}, DT_INT32)), width}, draft.Constant(Tensor(0))});
  const Draft::Carried list =
      draft.Carry(loop, draft.Op(scope, "EmptyTensorList", {shape, draft.Constant(Tensor(-1))}, type));
  draft.SetNext(loop, list, draft.Op(loop.body, "TensorListPushBack", {list.current, rows}));
  return draft.Op(scope, "TensorListConcatV2", {list.last, shape, draft.Constant(Tensor(DT_INT64))}, type);
}

// The sum of what `term` is in each iteration, which is like the tensor `outer`. For the weights of a recurrent layer
// each term is a thin product that is bound by memory, so their rows are gathered for one large product instead.
Expr SumOverIterations(Region& region, Scope::Loop& loop, Expr term, OutputTensor outer) {
  Draft& draft = region.draft();
  const Scope& scope = *loop.outer;
  const Expr zeros = region.Zeros(scope, outer, draft.type(term));
  const Span<const Expr> factors = draft.InputsIf(term, "MatMul");
  if (!factors.empty() && draft.attrs(term).at("transpose_a").b() && !draft.attrs(term).at("transpose_b").b()) {
    const Expr shape = draft.Op(scope, "Shape", {zeros});
    const std::vector<Expr> widths = draft.Ops(scope, "Split", {draft.Constant(Tensor(0)), shape}, {{"num_split", 2}});
    return draft.Op(scope, "MatMul",
                    {AllRows(draft, loop, factors[0], widths[0]), AllRows(draft, loop, factors[1], widths[1])},
                    {{"transpose_a", true}});
  }
  const Draft::Carried sum = draft.Carry(loop, zeros);
  draft.SetNext(loop, sum, region.Sum(loop.body, {sum.current, term}));
  return sum.last;
}

void DifferentiateLoop(Region& region, Call* call, Frame* loop, Span<const LoopVariable> variables) {
  std::vector<std::vector<Expr>> arrived;
  for (const LoopVariable& variable : variables) arrived.push_back(ResultGradients(region, variable));
  if (std::all_of(arrived.begin(), arrived.end(), [](const auto& terms) { return terms.empty(); })) return;

  Draft& draft = region.draft();
  Tape& tape = region.work().tape;
  Body& body = call != nullptr ? *call->bodies[0] : region.body();
  const Condition condition = call != nullptr ? region.body().layout().ConditionOf(*call->node) : loop->condition;
  const Scope& scope = region.ScopeOf(condition);
  Extension& extension = tape.Extend(region.body(), call, loop);
  const auto [backward, iteration] = draft.CountDown(scope, region.See(tape.AddOutput(extension, DT_INT32, nullptr)));
  Region inner(region.work(), body, call != nullptr ? body.layout().top() : *loop, backward->body,
               {.parent = &region, .extension = &extension, .iteration = iteration});

  std::vector<std::pair<const LoopVariable*, Draft::Carried>> gradients;
  for (size_t i = 0; i < variables.size(); ++i) {
    const LoopVariable& variable = variables[i];
    if (variable.invariant) {
      inner.SetInvariant(variable.current, variable.first);
      for (const Expr term : arrived[i]) region.Add(variable.first, term, condition);
    } else if (!arrived[i].empty() || body.Needs(variable.current)) {
      const Expr last = !arrived[i].empty() ? region.Sum(scope, std::move(arrived[i]))
                                            : region.Zeros(scope, LastValue(region, extension, variable),
                                                           body.slot(variable.current).gradient_type);
      const Draft::Carried& carried = gradients.emplace_back(&variable, draft.Carry(*backward, last)).second;
      inner.Add(variable.next, carried.current, body.layout().Always());
    }
  }
  Sweep(inner);
  for (const auto& [variable, carried] : gradients) {
    draft.set_origin(*variable->current.node);
    const std::optional<Expr> total = inner.Total(variable->current);
    draft.SetNext(*backward, carried,
                  total ? *total : inner.Zeros(backward->body, variable->current, draft.type(carried.last)));
    region.Add(variable->first, carried.last, condition);
  }
  for (const LoopVariable& variable : variables) {
    draft.set_origin(*variable.current.node);
    const std::optional<Expr> term = variable.invariant ? inner.Total(variable.current) : std::nullopt;
    if (term) region.Add(variable.first, SumOverIterations(region, *backward, *term, variable.first), condition);
  }
}

// The Merge that a Switch which ends the loop takes its value from, or null.
Node* VariableBehind(FlowLayout& layout, OutputTensor tensor) {
  if (!layout.EndsLoop(*tensor.node)) return nullptr;
  const OutputTensor source = SkipIdentities(InputOf(*tensor.node, 0));
  return source.index == 0 && BackEdgeOf(*source.node) != nullptr ? source.node : nullptr;
}

// Any other use would have a value in the first iteration alone.
void RequireOnlyMerged(Body& body, Node& enter) {
  for (const Edge* use : body.slot({&enter, 0}).uses) {
    if (BackEdgeOf(*use->dst()) != nullptr) continue;
    Fail(StatusCode::kUnimplemented, "node '{}' must be constant, or else lead only to a loop variable's Merge",
         enter.name());
  }
}

LoopVariable MergedVariable(FlowLayout& layout, const Frame& loop, Node& merge) {
  const OutputTensor entered = InputOf(merge, InputOf(merge, 0).node->IsNextIteration() ? 1 : 0);
  if (merge.num_inputs() != 2 || !entered.node->IsEnter()) {
    Fail(StatusCode::kUnimplemented, "node '{}' must merge one Enter and one NextIteration", merge.name());
  }
  const OutputTensor next = InputOf(*BackEdgeOf(merge), 0);
  const OutputTensor source = SkipIdentities(next);
  const bool invariant = source.index == loop.stay && VariableBehind(layout, source) == &merge;
  return {InputOf(*entered.node, 0), {&merge, 0}, next, invariant};
}

}  // namespace

void DifferentiateWhile(Region& region, Call& call) {
  const FunctionGraph& function = *call.bodies[0]->function();
  std::vector<LoopVariable> variables;
  for (int i = 0; i < call.node->num_inputs(); ++i) {
    const bool invariant = SkipIdentities(function.result(i)) == function.argument(i);
    variables.push_back(
        {InputOf(*call.node, i), function.argument(i), function.result(i), invariant, {{call.node, i}}});
  }
  DifferentiateLoop(region, &call, nullptr, variables);
}

void DifferentiateFrame(Region& region, Frame& loop) {
  const auto has_gradient = [&](Node* exit) { return region.Total({exit, 0}).has_value(); };
  if (std::none_of(loop.exits.begin(), loop.exits.end(), has_gradient)) return;
  FlowLayout& layout = region.body().layout();
  std::vector<LoopVariable> variables;
  std::unordered_map<const Node*, size_t> positions;
  for (const auto [node, inner_loop] : loop.steps) {
    if (node == nullptr) continue;
    bool is_constant = false;
    if (node->IsEnter() && TryGetNodeAttr(node->attrs(), "is_constant", &is_constant) && is_constant) {
      variables.push_back({InputOf(*node, 0), {node, 0}, {node, 0}, true});
    } else if (node->IsEnter()) {
      RequireOnlyMerged(region.body(), *node);
    } else if (BackEdgeOf(*node) != nullptr) {
      positions[node] = variables.size();
      variables.push_back(MergedVariable(layout, loop, *node));
    } else if (const Node* merge = VariableBehind(layout, {node, 0})) {
      variables[positions.at(merge)].last = {node, 1 - loop.stay};
    }
  }
  for (Node* exit : loop.exits) {
    const OutputTensor source = SkipIdentities(InputOf(*exit, 0));
    if (const Node* merge = source.index != loop.stay ? VariableBehind(layout, source) : nullptr) {
      variables[positions.at(merge)].results.emplace_back(exit, 0);
    } else if (has_gradient(exit)) {
      Fail(StatusCode::kUnimplemented, "node '{}' must take a loop variable through a Switch on the loop's condition",
           exit->name());
    }
  }
  DifferentiateLoop(region, nullptr, &loop, variables);
}

}  // namespace runnel::gradients
