#include "gradients/sweep.h"

#include <algorithm>

#include "base/error.h"

namespace runnel::gradients {
namespace {

void DifferentiateSwitch(Region& region, Node& node) {
  for (int i = 0; i < node.num_outputs(); ++i) {
    const std::optional<Expr> gradient = region.Total({&node, i});
    if (gradient) region.Add(InputOf(node, 0), *gradient, region.body().layout().ConditionOf(OutputTensor(&node, i)));
  }
}

// A term counts only under the condition of its tensor, which picks the input that was taken. Where that says too
// little, because an input is always there, the index that the Merge gave decides.
void DifferentiateMerge(Region& region, Node& node) {
  const std::optional<Expr> gradient = region.Total({&node, 0});
  if (!gradient) return;
  Draft& draft = region.draft();
  FlowLayout& layout = region.body().layout();
  const Condition own = layout.ConditionOf(node);
  bool exclusive = true;
  for (int i = 0; i < node.num_inputs(); ++i) exclusive = exclusive && layout.ConditionOf(InputOf(node, i)) != own;
  for (int i = 0; i < node.num_inputs(); ++i) {
    const OutputTensor input = InputOf(node, i);
    if (!region.body().Needs(input)) continue;
    Expr term = *gradient;
    if (!exclusive && node.num_inputs() > 1) {
      const Scope& scope = region.ScopeOf(layout.ConditionOf(input));
      const Expr taken = draft.Op(scope, "Equal", {region.See({&node, 1}), draft.Constant(Tensor(i))});
      const std::vector<const Scope*> ways = draft.Fork(scope, taken, 2);
      term = draft.Join(scope, ways, {region.Zeros(*ways[0], input, draft.type(term)), term});
    }
    region.Add(input, term, own);
  }
}

// The gradient of a function is written out in place, on each way that the node may take.
void DifferentiateCall(Region& region, Call& call) {
  Node& node = *call.node;
  Draft& draft = region.draft();
  std::vector<std::optional<Expr>> seeds;
  for (int i = 0; i < node.num_outputs(); ++i) seeds.push_back(region.Total({&node, i}));
  if (std::none_of(seeds.begin(), seeds.end(), [](const auto& seed) { return seed.has_value(); })) return;

  const Condition condition = region.body().layout().ConditionOf(node);
  const Scope& scope = region.ScopeOf(condition);
  std::vector<const Scope*> ways = {&scope};
  if (call.kind == Call::Kind::kBranches) {
    Expr selector = region.See(InputOf(node, 0));
    if (node.IsIfNode()) selector = draft.Op(scope, "ToBool", {selector});
    ways = draft.Fork(scope, selector, static_cast<int>(call.bodies.size()));
  }
  Extension& extension = region.work().tape.Extend(region.body(), &call, nullptr);
  const int count = node.num_inputs() - call.first_argument();
  std::vector<std::vector<std::optional<Expr>>> totals(count);  // By argument and way.
  for (int way = 0; way < ways.size(); ++way) {
    Body& body = *call.bodies[way];
    const FunctionGraph& function = *body.function();
    Region inner(region.work(), body, body.layout().top(), *ways[way], {&region, &extension, way});
    for (int i = 0; i < count; ++i) inner.SetInvariant(function.argument(i), InputOf(node, call.first_argument() + i));
    for (int i = 0; i < node.num_outputs(); ++i) {
      if (seeds[i]) inner.Add(function.result(i), *seeds[i], body.layout().Always());
    }
    Sweep(inner);
    draft.set_origin(node);
    for (int i = 0; i < count; ++i) totals[i].push_back(inner.Total(function.argument(i)));
  }
  for (int i = 0; i < count; ++i) {
    if (std::none_of(totals[i].begin(), totals[i].end(), [](const auto& total) { return total.has_value(); })) continue;
    const OutputTensor input = InputOf(node, call.first_argument() + i);
    std::vector<Expr> values;
    for (int way = 0; way < ways.size(); ++way) {
      const std::optional<Expr>& total = totals[i][way];
      values.push_back(total ? *total : region.Zeros(*ways[way], input, region.body().slot(input).gradient_type));
    }
    region.Add(input, call.kind == Call::Kind::kOnce ? values[0] : draft.Join(scope, ways, values), condition);
  }
}

// Gradients stop at the nodes that start an iteration or a call, where whoever made the region collects them, and at
// the Exit nodes of a loop within it.
bool IsBoundary(const Node& node) {
  return node.IsArg() || node.IsEnter() || node.IsExit() || node.IsNextIteration() || BackEdgeOf(node) != nullptr;
}

void DifferentiateNode(Region& region, Node& node) {
  if (IsBoundary(node)) return;
  if (IsSwitchLike(node)) return DifferentiateSwitch(region, node);
  if (node.IsMerge()) return DifferentiateMerge(region, node);
  Call* call = region.body().FindCall(node);
  if (call == nullptr) return DifferentiateOp(region, node);
  call->kind == Call::Kind::kLoop ? DifferentiateWhile(region, *call) : DifferentiateCall(region, *call);
}

}  // namespace

void Sweep(Region& region) {
  const std::vector<Frame::Member>& steps = region.frame().steps;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    Node& node = step->loop != nullptr ? *step->loop->exits[0] : *step->node;
    region.draft().set_origin(node);
    try {
      step->loop != nullptr ? DifferentiateFrame(region, *step->loop) : DifferentiateNode(region, node);
    } catch (...) {
      RethrowWithContext(Format("cannot differentiate node '{}' ({})", node.name(), node.type_string()));
    }
  }
}

}  // namespace runnel::gradients
