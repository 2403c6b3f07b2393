#include "compiler/import/import.h"

#include <algorithm>

#include "base/stack.h"
#include "compiler/import/formulas.h"
#include "compiler/import/importer.h"
#include "compiler/import/pipelines.h"
#include "ops/stored_inputs.h"
#include "ops/xla/lenient_indices.h"

namespace runnel::ir {
namespace {

// Ops whose outputs are their inputs.
bool IsAlias(const SourceNode& node) {
  return node.is_any("Identity") || node.is("IdentityN") || node.is("StopGradient") || node.is("PreventGradient") ||
         node.is("LoopCond") || node.is_any("Enter") || node.is_any("Exit") || node.is("NoOp") ||
         node.is("ControlTrigger") || node.is("XlaSharding") || node.is("XlaOptimizationBarrier");
}

// Whether XLA would compile the node so that it takes any index. It checks those of a slice where it can work them out
// from the arguments, which is taken to be everywhere but in a loop.
bool TakesAnyIndex(const SourceNode& node, bool is_in_loop) {
  if (node.is("Slice") || node.is("StridedSlice")) return is_in_loop;
  // clang-format off
  static constexpr std::string_view kOps[] = {
      "Gather", "GatherV2", "GatherNd", "ResourceGather", "ResourceGatherNd", "TensorListGetItem", "TensorListSetItem",
      "ScatterNd", "ScatterNdNonAliasingAdd", "TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub",
      "TensorScatterMin", "TensorScatterMax", "ResourceScatterUpdate", "ResourceScatterAdd", "ResourceScatterSub",
      "ResourceScatterMul", "ResourceScatterDiv", "ResourceScatterMin", "ResourceScatterMax", "ResourceScatterNdUpdate",
      "ResourceScatterNdAdd", "ResourceScatterNdSub", "ResourceScatterNdMin", "ResourceScatterNdMax",
      "UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMin", "UnsortedSegmentMax", "SegmentSumV2",
      "SegmentProdV2", "SegmentMinV2", "SegmentMaxV2"};
  // clang-format on
  return std::ranges::count(kOps, node.op) > 0;
}

// An op that takes no handle may still run a pipeline that assigns, or wait for another run that does.
bool MayChangeVariables(const Op& op) { return !op.is_pure() && !op.has(kReadOnly) && !op.is("Assert"); }

// Whether the node gives a variable the value that it has. Keras on JAX does that to each of a model's statistics,
// which would keep them from counting as constants.
bool AssignsItsOwnValue(Importer& importer, const SourceNode& node, Span<Value* const> inputs) {
  if (!node.is("AssignVariableOp")) return false;
  const Op* read = inputs[1]->producer;
  return importer.fresh_reads.contains(read) && read->inputs[0] == inputs[0] &&
         read->region == &importer.conditions.region();
}

// A value for a tensor that nothing reads.
Value* Filler(Program& program, DataType type) { return program.Constant(Tensor(RuntimeType(type), {0})); }

}  // namespace

Op* Importer::AddKernel(OpInstance instance, Span<Value* const> inputs, Condition when) {
  Op* op = program.Insert(conditions.region(), nullptr, std::move(instance), inputs, conditions.Guard(when));
  tasks.Assign(op, task);
  if (op->is("ReadVariableOp")) {
    fresh_reads.insert(op);
  } else if (MayChangeVariables(*op)) {
    fresh_reads.clear();
  }
  return op;
}

Op* Importer::AddControl(Op::Kind kind, const std::string& name, Span<Value* const> inputs,
                         std::vector<DataType> output_types, Condition when) {
  Op* op = program.InsertControl(conditions.region(), nullptr, kind, name, inputs, std::move(output_types),
                                 conditions.Guard(when));
  tasks.Assign(op, task);
  return op;
}

Op* Importer::AddMerge(const std::string& name, Span<const Flow> options, Condition when) {
  std::vector<Value*> inputs;
  for (const Flow& option : options) inputs.push_back(option.value);
  for (const Flow& option : options) inputs.push_back(conditions.Truth(option.alive));
  return AddControl(Op::Kind::kMerge, name, inputs, {inputs[0]->type, DT_INT32}, when);
}

Value* Importer::Use(const Flow& flow, DataType wanted, Condition when, const std::string& name) {
  if (flow.type == wanted) return flow.value;
  Require(BaseType(flow.type) == wanted, "'{}' needs a tensor of type {}, but is given one of type {}", name, wanted,
          flow.type);
  return AddKernel({FindOpRecord("_ReadReference"), name, {}, {flow.type}, {wanted}}, {flow.value}, when)->output();
}

Instance::Instance(Importer& importer, Body& body, const CallSite& site)
    : importer_(importer),
      body_(body),
      prefix_(site.name),
      when_(site.when),
      start_(site.start),
      first_task_(importer.tasks.Add(body.source.nodes.size())),
      setting_(site.setting),
      arguments_(site.arguments.begin(), site.arguments.end()),
      added_(body.source.nodes.size()) {
  for (Flow& argument : arguments_) argument.alive = when_;
  const auto note_reads = [&](Span<const SourceOutput> outputs) {
    for (const SourceOutput& output : outputs) {
      if (output.node >= 0 && output.index >= 0) added_[output.node].is_read = true;
    }
  };
  for (int at = 0; at < std::ssize(added_); ++at) {
    const SourceNode& node = body.source.nodes[at];
    added_[at].first_output = outputs_.size();
    added_[at].num_outputs = static_cast<int>(node.output_types.size());
    for (const DataType type : node.output_types) outputs_.push_back({.type = type, .task = TaskOf(at)});
    note_reads(node.inputs);
  }
  note_reads(body.source.results);
  note_reads(body.source.kept);
  if (body.frames.size() > 1) handed_on_.resize(added_.size());
}

Returned Instance::Add() {
  const Source& source = body_.source;
  Tasks& tasks = importer_.tasks;
  // A run that names a call gets all of it, whichever output it fetches.
  const bool is_run = prefix_.empty() && setting_ == Setting::kGraph;
  for (const int target : source.targets) {
    if (is_run && !source.nodes[target].output_types.empty()) added_[target].is_read = true;
  }
  AddFrame(body_.frames[0], when_);
  Returned returned{.effects = tasks.Add()};
  tasks.Link(returned.effects, start_);
  for (const int target : source.targets) {
    Keep(target);
    tasks.Link(returned.effects, is_run ? WholeTaskOf(target) : TaskOf(target));
  }
  for (const int node : source.stateful) tasks.Link(returned.effects, TaskOf(node));
  std::vector<bool> named(is_run ? added_.size() : 0);
  for (const SourceOutput& result : source.results) {
    const Flow& flow = Output(result);
    const std::string name = result.node < 0 ? prefix_ : NameOf(result.node);
    const Task task = importer_.task = tasks.Add();
    tasks.Link(task, flow.task);
    tasks.Link(task, start_);
    if (is_run && result.node >= 0 && !named[result.node]) {
      named[result.node] = true;
      tasks.Link(returned.effects, WholeTaskOf(result.node));
    }
    if (flow.alive != when_)
      importer_.AddControl(Op::Kind::kRequireLive, name, {importer_.conditions.Truth(flow.alive)}, {}, when_);
    const DataType type = source.result_types[returned.results.size()];
    returned.results.push_back({importer_.Use(flow, type, when_, name), when_, type, task});
  }
  for (const SourceOutput& kept : source.kept) AddKept(kept, returned.results);
  return returned;
}

void Instance::AddKept(SourceOutput kept, std::vector<Flow>& results) {
  const bool is_control = kept.index == SourceOutput::kControl;
  if (is_control) Keep(kept.node);
  const Flow flow =
      is_control ? Flow{importer_.program.Bool(true), added_[kept.node].ran, DT_BOOL, TaskOf(kept.node)} : Output(kept);
  importer_.task = flow.task;
  const Op* merge = importer_.AddMerge("", {flow, {Filler(importer_.program, flow.type)}}, when_);
  for (Value* value : merge->outputs) results.push_back({value, when_, value->type, flow.task});
}

void Instance::LinkInputs(Task task, int node, bool inputs_too) {
  Tasks& tasks = importer_.tasks;
  const std::vector<SourceNode>& nodes = body_.source.nodes;
  const auto link = [&](int from, Task first) {
    const bool goes_round = from >= 0 && body_.frames.size() > 1 && nodes[from].is_any("NextIteration");
    goes_round ? tasks.LinkBack(task, first) : tasks.Link(task, first);
  };
  tasks.Link(task, start_);
  for (const int control : nodes[node].controls) link(control, TaskOf(control));
  if (!inputs_too) return;
  for (const SourceOutput& input : nodes[node].inputs) link(input.node, Output(input).task);
}

Task Instance::WholeTaskOf(int node) {
  const Task whole = importer_.tasks.Add();
  importer_.tasks.Link(whole, TaskOf(node));
  for (int i = 0; i < added_[node].num_outputs; ++i) importer_.tasks.Link(whole, Output({node, i}).task);
  return whole;
}

void Instance::AddFrame(const Frame& frame, Condition base) {
  Require(++importer_.nesting <= 2 * kDeepestNesting, "loops are nested more than {} deep", kDeepestNesting);
  if (&frame != body_.frames.data()) RequireStackFor(importer_.nesting, "loops");
  for (const Frame::Item& item : frame.order) {
    if (item.is_frame) {
      AddV1Loop(*this, item.index);
    } else {
      const SourceNode& node = body_.source.nodes[item.index];
      for (const int control : node.controls) Keep(control);
      importer_.task = TaskOf(item.index);
      if (!Importer::IsFunctional(node)) LinkInputs(importer_.task, item.index, true);
      if (!added_[item.index].given) AddNode(item.index, base);
    }
  }
  --importer_.nesting;
}

void Instance::Keep(int node) {
  if (Op* op = added_[node].op; op != nullptr && op->region != nullptr) op->keep = true;
}

void Instance::SetOutputs(int at, Span<Value* const> values, Condition alive) {
  added_[at].ran = alive;
  for (int i = 0; i < std::ssize(values); ++i) {
    Output({at, i}).value = values[i];
    Output({at, i}).alive = alive;
  }
}

void Instance::AddNode(int at, Condition base) {
  SourceNode& node = body_.source.nodes[at];
  if (node.is_any("Merge")) return AddMerge(at);
  Conditions& conditions = importer_.conditions;
  Condition when = base;
  if (!node.is("ControlTrigger")) {
    for (const SourceOutput& input : node.inputs) when = conditions.Both(when, Output(input).alive);
    for (const int control : node.controls) when = conditions.Both(when, added_[control].ran);
  }
  std::string name = NameOf(at);
  std::vector<Value*> inputs;
  inputs.reserve(node.inputs.size());
  for (const SourceOutput& input : node.inputs)
    inputs.push_back(importer_.Use(Output(input), node.input_types[inputs.size()], when, name));

  if (IsAlias(node)) {
    SetOutputs(at, inputs, when);
    added_[at].op = inputs.empty() ? nullptr : inputs[0]->producer;
  } else if (node.is("Const") && node.attrs.TensorValue("value").dtype() == node.output_types[0]) {
    Value* constant = importer_.program.Constant(node.attrs.TensorValue("value"));
    constant->holder = node.holder;
    SetOutputs(at, {constant}, when);
  } else if (node.is(kUnusedOp) || node.is(kDeadOp)) {
    SetOutputs(at, {Filler(importer_.program, node.output_types[0])},
               node.is(kDeadOp) ? conditions.Of(importer_.program.Bool(false)) : when);
  } else if (node.is_any("NextIteration")) {
    handed_on_[at] = {inputs[0], when, node.output_types[0]};
  } else if (node.is_any("Switch") || node.is("_SwitchN")) {
    const int count = static_cast<int>(node.output_types.size());
    const BranchMode mode = node.is("_SwitchN") ? BranchMode::kIndex : BranchMode::kBool;
    const std::vector<Condition> ways = conditions.Branch(Output(node.inputs[1]).alive, inputs[1], mode, count, name);
    SetOutputs(at, std::vector(count, inputs[0]), when);
    for (int way = 0; way < count; ++way) Output({at, way}).alive = conditions.Both(when, ways[way]);
  } else if (AssignsItsOwnValue(importer_, node, inputs)) {
    inputs[1]->producer->keep = true;  // It fails if the variable has no value.
    SetOutputs(at, {}, when);
  } else if (Importer::IsFunctional(node)) {
    AddFunctional(at, name, inputs, when);
  } else {
    // A reference variable changes in place, which would change a resource variable behind the plans' backs.
    if (node.is("AssignVariableOp") && inputs[1]->producer != nullptr && inputs[1]->producer->is("_ReadReference"))
      inputs[1] =
          importer_.AddKernel({FindOpRecord("DeepCopy"), name, {}, {}, {inputs[1]->type}}, {inputs[1]}, when)->output();
    if (TakesFormulas(node.op)) AttachFormulas(importer_.graph, node.attrs, importer_.constants);
    const bool names_function = NamesFunction(node.attrs);
    const auto take = [&]<class T>(T& part) { return body_.is_disposable ? std::move(part) : T(part); };
    Op* op = importer_.AddKernel({node.record != nullptr ? node.record : MissingRecord(node.op), std::move(name),
                                  take(node.attrs), take(node.input_types), take(node.output_types)},
                                 inputs, when);
    if (importer_.is_for_xla && TakesAnyIndex(node, op->region->loop != nullptr))
      op->attrs.Set(xla::kLenientAttr, true);
    // Passes count on a pure op to have a result, which an Unpack into no parts has not.
    const bool only_checks = op->outputs.empty() && !op->inputs.empty();
    if (node.stateful || only_checks || names_function) op->flags |= kStateful;
    if (names_function || (node.stateful && MayChangeVariables(*op))) importer_.fresh_reads.clear();
    if (IsPipelineOp(node.op)) {
      std::optional<bool>& may_assign = importer_.pipelines_may_assign;
      // Datasets that were made eagerly are in no graph.
      if (!may_assign) may_assign = setting_ == Setting::kEager || PipelinesMayAssign(importer_.graph);
      op->attrs.Set(kPipelineAssignsAttr, *may_assign);
    }
    SetOutputs(at, op->outputs, when);
    added_[at].op = op;
  }
}

void Instance::AddFunctional(int at, const std::string& name, Span<Value* const> inputs, Condition when) {
  const SourceNode& node = body_.source.nodes[at];
  std::vector<Flow> arguments;
  for (size_t i = 0; i < inputs.size(); ++i)
    arguments.push_back({inputs[i], when, inputs[i]->type, Output(node.inputs[i]).task});
  const Task start = importer_.tasks.Add();
  LinkInputs(start, at, false);
  const bool was_for_xla = std::exchange(importer_.is_for_xla, importer_.is_for_xla || AsksForXla(node.attrs));
  const Returned returned = importer_.AddFunctional(node, {name, arguments, when, start, setting_}, added_[at].is_read);
  importer_.is_for_xla = was_for_xla;
  importer_.tasks.Link(TaskOf(at), returned.effects);
  added_[at].ran = when;
  for (int i = 0; i < std::ssize(returned.results); ++i)
    Output({at, i}) = {returned.results[i].value, when, node.output_types[i], returned.results[i].task};
}

void Instance::AddMerge(int at) {
  const SourceNode& node = body_.source.nodes[at];
  const std::string name = NameOf(at);
  std::vector<Flow> options;
  std::vector<Condition> alive;
  for (const SourceOutput& input : node.inputs) {
    const Flow& flow = Output(input);
    options.push_back({importer_.Use(flow, node.output_types[0], flow.alive, name), flow.alive});
    alive.push_back(flow.alive);
  }
  const Condition when = importer_.conditions.Either(alive);
  added_[at].op = importer_.AddMerge(name, options, when);
  SetOutputs(at, added_[at].op->outputs, when);
}

namespace {

std::unique_ptr<Program> ImportIn(Setting setting, const Graph& graph, Source source, DerivedCache& constants) {
  auto program = std::make_unique<Program>();
  Importer importer(graph, constants, *program);
  importer.is_for_xla = source.is_for_xla;
  Body body(std::move(source));
  // A loop may have to be added again in its general form.
  body.is_disposable = body.frames.size() == 1;
  importer.allowance += 16 * std::ssize(body.source.nodes);
  const Task start = importer.tasks.Add();
  std::vector<Flow> arguments;
  for (const DataType type : body.source.argument_types)
    arguments.push_back({program->AddArgument(program->body(), RuntimeType(type)), Condition::kAlways, type, start});
  const Returned returned = Instance(importer, body, {"", arguments, Condition::kAlways, start, setting}).Add();
  const Task end = importer.task = importer.tasks.Add();
  importer.tasks.Link(end, returned.effects);
  std::vector<Value*> results;
  for (const Flow& result : returned.results) {
    importer.tasks.Link(end, result.task);
    results.push_back(result.value);
  }
  importer.AddControl(Op::Kind::kReturn, "", results, {}, Condition::kAlways);
  importer.tasks.Prune(*program, end);
  importer.NarrowCalls();
  importer.tasks.AllowOvertaking();
  return program;
}

}  // namespace

std::unique_ptr<Program> Import(const Graph& graph, Source source, DerivedCache& constants) {
  return ImportIn(Setting::kGraph, graph, std::move(source), constants);
}

std::unique_ptr<Program> ImportFunction(const Graph& graph, const FunctionAttr& function, bool eager,
                                        DerivedCache& constants) {
  const bool pruned = function.attrs != nullptr && function.attrs->Has(kUnusedResultsAttr);
  const Setting setting = eager ? Setting::kEager : pruned ? Setting::kCall : Setting::kWhole;
  Source source = SourceOfFunction(graph, function, constants, EffectsIn(setting));
  if (setting == Setting::kCall) {
    if (!function.attrs->Bool(kNeedsEffectsAttr)) source.targets.clear();
    for (const int64_t unused : function.attrs->Ints(kUnusedResultsAttr)) {
      Require(unused >= 0 && unused < std::ssize(source.results), "the function '{}' has no result {}", function.name,
              unused);
      source.results[unused] = {static_cast<int>(source.nodes.size()), 0};
      source.nodes.push_back({.op = kUnusedOp, .output_types = {source.result_types[unused]}});
    }
  }
  return ImportIn(setting, graph, std::move(source), constants);
}

}  // namespace runnel::ir
