// Inlines calls, If, Case and While.

#include <algorithm>

#include "base/stack.h"
#include "compiler/import/import.h"
#include "compiler/import/importer.h"
#include "compiler/import/stablehlo.h"
#include "gradients/gradients.h"
#include "graph/attr_conversion.h"
#include "graph/implementations.h"

namespace runnel::ir {
namespace {

bool IsGenerated(const Importer& importer, const FunctionAttr& function) {
  return importer.gradients && !importer.graph.flib_def().Contains(function.name);
}

FunctionAttr GradientOf(Importer& importer, const SourceNode& node, const std::string& name) try {
  GradientFunctions& made = importer.gradients ? *importer.gradients : importer.gradients.emplace(importer.graph);
  std::string key;
  node.attrs.AppendKey(key);
  if (const auto found = made.by_attrs.find(key); found != made.by_attrs.end()) return found->second;
  AttrValue f;
  AttrToProto(node.attrs.Function("f"), &f);
  *f.mutable_func() = GradientFunction(*made.holder.mutable_flib_def(), f.func(), node.input_types, node.output_types);
  return made.by_attrs[key] = Attrs{{"f", AttrFromProto(f)}}.Function("f");
} catch (...) {
  RethrowWithContext(Format("node '{}'", name));
}

// TensorFlow turns such a node into Switch and Merge, and then prunes its functions like the rest of the graph.
// That gains nothing with a function that forbids inlining.
bool IsLowered(const Importer& importer, const SourceNode& node, Setting setting, Span<const FunctionAttr> functions) {
  const auto may_inline = [&](const FunctionAttr& function) {
    const FunctionDef* def = importer.graph.flib_def().Find(function.name);
    return def == nullptr || !def->attr().contains("_noinline") || !def->attr().at("_noinline").b();
  };
  return setting < Setting::kWhole && node.attrs.BoolOr("_lower_using_switch_merge", false) &&
         std::ranges::all_of(functions, may_inline);
}

// The setting of a function that runs whole.
Setting WholeIn(Setting setting) { return std::max(setting, Setting::kWhole); }

Body& BodyOf(Importer& importer, const FunctionAttr& function, Effects effects) {
  std::string key = Format("{} {}:{}", static_cast<int>(effects), function.name.size(), function.name);
  if (function.attrs != nullptr) function.attrs->AppendKey(key);
  auto found = importer.functions.find(key);
  if (found == importer.functions.end()) {
    Source source = IsGenerated(importer, function)
                        ? SourceOfFunction(importer.gradients->holder, function, importer.gradients->constants, effects)
                        : SourceOfFunction(importer.graph, function, importer.constants, effects);
    found = importer.functions.try_emplace(key, std::move(source)).first;
    importer.allowance += 16 * std::ssize(found->second.source.nodes);
  }
  return found->second;
}

void RequireTypes(const std::vector<DataType>& given, const std::vector<DataType>& declared, const char* what,
                  const std::string& name, const FunctionAttr& function) {
  Require(given.size() == declared.size(), "node '{}': the function '{}' has {} {}s, but is used with {}", name,
          function.name, declared.size(), what, given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    Require(given[i] == declared[i], "node '{}': {} {} of the function '{}' is {}, but is used as {}", name, what, i,
            function.name, declared[i], given[i]);
  }
}

void StartAfterArguments(Importer& importer, const CallSite& site) {
  for (const Flow& argument : site.arguments) importer.tasks.Link(site.start, argument.task);
}

// Makes each result need the effects and, if `whole`, the effects need every result.
Returned WithEffects(Tasks& tasks, Returned returned, bool whole) {
  const Task effects = tasks.Add();
  tasks.Link(effects, returned.effects);
  for (Flow& result : returned.results) {
    const Task own = std::exchange(result.task, tasks.Add());
    tasks.Link(result.task, effects);
    tasks.Link(whole ? effects : result.task, own);
  }
  returned.effects = effects;
  return returned;
}

// `whole` is as in WithEffects.
Returned AddPlainCall(Importer& importer, const FunctionAttr& function, const SourceNode& node, CallSite site,
                      Setting inside, bool whole = true) {
  StartAfterArguments(importer, site);
  site.setting = inside;
  return WithEffects(importer.tasks, importer.AddCall(function, site, &node.output_types), whole);
}

// A module declares its effects, so whatever no result needs can be left out, wherever the node stands. That matters
// because an export from JAX often computes gradients that nothing reads.
Returned AddModuleCall(Importer& importer, const SourceNode& node, const CallSite& site) try {
  const FunctionAttr module{std::string(kModuleFunction), std::make_shared<Attrs>(node.attrs)};
  return AddPlainCall(importer, module, node, site, Setting::kGraph, false);
} catch (...) {
  RethrowWithContext(Format("node '{}' ({})", site.name, node.op));
}

Returned AddBranches(Importer& importer, const SourceNode& node, const CallSite& site,
                     Span<const FunctionAttr> branches, BranchMode mode) {
  Tasks& tasks = importer.tasks;
  const bool lowered = IsLowered(importer, node, site.setting, branches);
  const Flow& selector = site.arguments[0];
  tasks.Link(site.start, selector.task);
  if (!lowered || site.setting != Setting::kGraph) StartAfterArguments(importer, site);
  const std::vector<Condition> ways =
      importer.conditions.Branch(site.when, selector.value, mode, static_cast<int>(branches.size()), site.name);
  Returned returned{.effects = tasks.Add()};
  std::vector<std::vector<Flow>> options(node.output_types.size());
  for (size_t way = 0; way < ways.size(); ++way) {
    const CallSite inner{Format("{}/branch{}", site.name, way), site.arguments.subspan(1), ways[way], site.start,
                         lowered ? site.setting : WholeIn(site.setting)};
    const Returned branch = importer.AddCall(branches[way], inner, &node.output_types);
    tasks.Link(returned.effects, branch.effects);
    for (size_t i = 0; i < options.size(); ++i) options[i].push_back(branch.results[i]);
  }
  for (const std::vector<Flow>& option : options) {
    importer.task = tasks.Add();
    for (const Flow& flow : option) tasks.Link(importer.task, flow.task);
    Value* merged = importer.AddMerge(site.name, option, site.when)->output();
    returned.results.push_back({merged, site.when, merged->type, importer.task});
  }
  return lowered ? returned : WithEffects(tasks, returned, true);
}

Returned AddWhile(Importer& importer, const SourceNode& node, const CallSite& site) {
  Tasks& tasks = importer.tasks;
  const std::string& name = site.name;
  const bool lowered = IsLowered(importer, node, site.setting, {node.attrs.Function("body")});
  const Setting inside = lowered ? site.setting : WholeIn(site.setting);
  const bool keeps_all_variables = inside != Setting::kGraph;
  if (keeps_all_variables) StartAfterArguments(importer, site);
  std::vector<Value*> initial;
  for (const Flow& argument : site.arguments) initial.push_back(argument.value);
  const Task iterations = importer.task = tasks.Add();
  Op* loop = importer.AddControl(Op::Kind::kLoop, name, initial, node.output_types, site.when);
  Region& body = importer.program.AddBody(*loop);
  std::vector<Flow> carried;
  for (const Flow& argument : site.arguments) {
    carried.push_back(
        {importer.program.AddArgument(body, argument.type), Condition::kAlways, argument.type, tasks.Add()});
    tasks.Link(carried.back().task, argument.task);
  }

  importer.conditions.EnterRegion(body);
  Returned test = importer.AddCall(node.attrs.Function("cond"),
                                   {name + "/cond", carried, Condition::kAlways, site.start, inside}, nullptr);
  Require(test.results.size() == 1, "node '{}': the condition must have one result, but has {}", name,
          test.results.size());
  if (!lowered) test = WithEffects(tasks, test, true);
  const Flow& goes_on = test.results[0];
  const std::vector<Condition> ways =
      importer.conditions.Branch(Condition::kAlways, goes_on.value, BranchMode::kTruthy, 2, name);
  const Returned iteration = importer.AddCall(
      node.attrs.Function("body"), {name + "/body", carried, ways[1], goes_on.task, inside}, &node.output_types);
  std::vector<Value*> ends = {importer.conditions.Guard(ways[1]), importer.conditions.Guard(ways[0])};
  for (const Flow& next : iteration.results) ends.push_back(next.value);
  ends.insert(ends.end(), body.arguments.begin(), body.arguments.end());
  importer.task = iterations;
  importer.AddControl(Op::Kind::kRepeat, name, ends, {}, Condition::kAlways);
  importer.conditions.LeaveRegion();

  tasks.Link(iterations, goes_on.task);
  tasks.LinkBack(iterations, iteration.effects);
  Returned returned{.effects = tasks.Add()};
  tasks.Link(returned.effects, iterations);
  for (size_t i = 0; i < carried.size(); ++i) {
    tasks.LinkBack(carried[i].task, iteration.results[i].task);
    if (keeps_all_variables) tasks.LinkBack(iterations, carried[i].task);
    const Task result = tasks.Add();
    tasks.Link(result, carried[i].task);
    tasks.Link(result, iterations);
    tasks.Link(returned.effects, result);
    returned.results.push_back({loop->outputs[i], site.when, carried[i].type, result});
  }
  return returned;
}

// A call that is made at run time.
Returned AddLateCall(Importer& importer, FunctionAttr function, const CallSite& site, const Source& source) {
  if (importer.is_for_xla) {
    Attrs attrs = function.attrs != nullptr ? *function.attrs : Attrs();
    attrs.Set(kMustCompileAttr, true);
    function.attrs = std::make_shared<const Attrs>(std::move(attrs));
  }
  Tasks& tasks = importer.tasks;
  const Task call = importer.task = tasks.Add();
  tasks.Link(call, site.start);
  std::vector<Value*> arguments;
  for (const Flow& argument : site.arguments) {
    tasks.Link(call, argument.task);
    arguments.push_back(argument.value);
  }
  Op* op = importer.AddKernel({FindOpRecord("_Call"), site.name, {{"f", function}}, {}, source.result_types}, arguments,
                              site.when);
  Returned returned{.effects = tasks.Add()};
  tasks.Link(returned.effects, call);
  for (Value* output : op->outputs) {
    returned.results.push_back({output, site.when, output->type, tasks.Add()});
    tasks.Link(returned.results.back().task, call);
  }
  if (site.setting < Setting::kWhole) importer.pruned_calls.emplace_back(op, returned);
  return returned;
}

}  // namespace

bool Importer::IsFunctional(const SourceNode& node) {
  return node.calls_function || node.is("PartitionedCall") || node.is("StatefulPartitionedCall") ||
         node.is("SymbolicGradient") || node.is(kModuleFunction) || node.is_any("If") || node.is_any("Case") ||
         node.is_any("While");
}

Returned Importer::AddFunctional(const SourceNode& node, const CallSite& site, bool is_read) {
  const Setting whole = WholeIn(site.setting);
  if (node.calls_function) {
    return AddPlainCall(*this, {CpuImplementation(graph.flib_def(), node.op), std::make_shared<Attrs>(node.attrs)},
                        node, site, whole);
  }
  if (node.is("SymbolicGradient")) return AddPlainCall(*this, GradientOf(*this, node, site.name), node, site, whole);
  if (node.is(kModuleFunction)) return AddModuleCall(*this, node, site);
  if (node.is_any("While")) return AddWhile(*this, node, site);
  if (node.is_any("Case")) return AddBranches(*this, node, site, node.attrs.Functions("branches"), BranchMode::kIndex);
  if (node.is_any("If")) {
    return AddBranches(*this, node, site, {node.attrs.Function("else_branch"), node.attrs.Function("then_branch")},
                       BranchMode::kTruthy);
  }
  FunctionAttr function = node.attrs.Function("f");
  function.name = CpuImplementation(graph.flib_def(), function.name);
  // With neither a result that is read nor a control output, there is nothing to prune the function to.
  const bool pruned = site.setting != Setting::kEager &&
                      (is_read || !BodyOf(*this, function, Effects::kDeclared).source.targets.empty());
  return AddPlainCall(*this, function, node, site, pruned ? Setting::kCall : whole, site.setting == Setting::kEager);
}

Returned Importer::AddCall(const FunctionAttr& function, const CallSite& site,
                           const std::vector<DataType>* result_types) {
  Body& body = BodyOf(*this, function, EffectsIn(site.setting));
  std::vector<DataType> argument_types;
  for (const Flow& argument : site.arguments) argument_types.push_back(argument.type);
  RequireTypes(argument_types, body.source.argument_types, "argument", site.name, function);
  if (result_types != nullptr) RequireTypes(*result_types, body.source.result_types, "result", site.name, function);

  const int64_t size = std::ssize(body.source.nodes);
  if (!IsGenerated(*this, function) &&
      (size > allowance || nesting >= kDeepestNesting || std::ranges::count(calls, &body) > 0)) {
    return AddLateCall(*this, function, site, body.source);
  }
  // Asking costs the main thread a read of /proc, which the shallow calls of most models are spared.
  if (nesting > 8) RequireStack("functions");
  allowance -= size;
  calls.push_back(&body);
  CallSite inlined = site;
  inlined.name += '/';
  const bool was_for_xla = std::exchange(is_for_xla, is_for_xla || body.source.is_for_xla);
  Returned returned = Instance(*this, body, inlined).Add();
  is_for_xla = was_for_xla;
  calls.pop_back();
  return returned;
}

void Importer::NarrowCalls() {
  for (const auto& [op, returned] : pruned_calls) {
    if (op->region == nullptr) continue;
    std::vector<int64_t> unused;
    for (int i = 0; i < std::ssize(returned.results); ++i) {
      if (!tasks.IsNeeded(returned.results[i].task)) unused.push_back(i);
    }
    const FunctionAttr function = op->attrs.Function("f");
    Attrs attrs = function.attrs != nullptr ? *function.attrs : Attrs();
    attrs.Set(kUnusedResultsAttr, std::move(unused));
    attrs.Set(kNeedsEffectsAttr, tasks.IsNeeded(returned.effects));
    op->attrs.Set("f", FunctionAttr{function.name, std::make_shared<const Attrs>(std::move(attrs))});
  }
}

}  // namespace runnel::ir
