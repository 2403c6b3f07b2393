#include "compiler/import/import.h"

#include <algorithm>

#include "compiler/import/importer.h"

namespace runnel::ir {
namespace {

// Ops whose outputs are their inputs.
bool IsAlias(const SourceNode& node) {
  return node.is_any("Identity") || node.is("IdentityN") || node.is("StopGradient") || node.is("PreventGradient") ||
         node.is("LoopCond") || node.is_any("Enter") || node.is_any("Exit") || node.is("NoOp") ||
         node.is("ControlTrigger");
}

bool NamesFunction(const Attrs& attrs) {
  return std::ranges::any_of(attrs.entries(),
                             [](const Attrs::Entry& entry) { return entry.second.kind() == Attr::Kind::kFunction; });
}

}  // namespace

Op* Importer::AddKernel(OpInstance instance, Span<Value* const> inputs, Condition when) {
  return program.Insert(conditions.region(), nullptr, std::move(instance), inputs, conditions.Guard(when));
}

Op* Importer::AddControl(Op::Kind kind, const std::string& name, Span<Value* const> inputs,
                         std::vector<DataType> output_types, Condition when) {
  return program.InsertControl(conditions.region(), nullptr, kind, name, inputs, std::move(output_types),
                               conditions.Guard(when));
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

Instance::Instance(Importer& importer, Body& body, std::string prefix, Span<Value* const> arguments, Condition when)
    : importer_(importer), body_(body), prefix_(std::move(prefix)), when_(when), added_(body.source.nodes.size()) {
  for (Value* argument : arguments) arguments_.push_back({argument, when, argument->type});
  for (size_t at = 0; at < added_.size(); ++at) {
    added_[at].first_output = outputs_.size();
    for (const DataType type : body.source.nodes[at].output_types) outputs_.push_back({.type = type});
  }
  if (body.frames.size() > 1) handed_on_.resize(added_.size());
}

std::vector<Value*> Instance::Add() {
  const Source& source = body_.source;
  AddFrame(body_.frames[0], when_);
  for (const int target : source.targets) Keep(target);
  std::vector<Value*> results;
  for (const SourceOutput& result : source.results) {
    const Flow& flow = Output(result);
    const std::string name = result.node < 0 ? prefix_ : NameOf(result.node);
    if (flow.alive != when_)
      importer_.AddControl(Op::Kind::kRequireLive, name, {importer_.conditions.Truth(flow.alive)}, {}, when_);
    results.push_back(importer_.Use(flow, source.result_types[results.size()], when_, name));
  }
  return results;
}

void Instance::AddFrame(const Frame& frame, Condition base) {
  Require(++importer_.nesting <= 2 * kDeepestNesting, "loops are nested more than {} deep", kDeepestNesting);
  for (const Frame::Item& item : frame.order) {
    if (item.is_frame) {
      AddV1Loop(*this, item.index);
    } else {
      for (const int control : body_.source.nodes[item.index].controls) Keep(control);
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
  const SourceNode& node = body_.source.nodes[at];
  if (node.is_any("Merge")) return AddMerge(at);
  Conditions& conditions = importer_.conditions;
  Condition when = base;
  if (!node.is("ControlTrigger")) {
    for (const SourceOutput& input : node.inputs) when = conditions.Both(when, Output(input).alive);
    for (const int control : node.controls) when = conditions.Both(when, added_[control].ran);
  }
  std::string name = NameOf(at);
  std::vector<Value*> inputs;
  for (const SourceOutput& input : node.inputs)
    inputs.push_back(importer_.Use(Output(input), node.input_types[inputs.size()], when, name));

  if (IsAlias(node)) {
    SetOutputs(at, inputs, when);
    added_[at].op = inputs.empty() ? nullptr : inputs[0]->producer;
  } else if (node.is("Const") && node.attrs.TensorValue("value").dtype() == node.output_types[0]) {
    Value* constant = importer_.program.Constant(node.attrs.TensorValue("value"));
    constant->holder = node.holder;
    SetOutputs(at, {constant}, when);
  } else if (node.is_any("NextIteration")) {
    handed_on_[at] = {inputs[0], when, node.output_types[0]};
  } else if (node.is_any("Switch") || node.is("_SwitchN")) {
    const int count = static_cast<int>(node.output_types.size());
    const BranchMode mode = node.is("_SwitchN") ? BranchMode::kIndex : BranchMode::kBool;
    const std::vector<Condition> ways = conditions.Branch(Output(node.inputs[1]).alive, inputs[1], mode, count, name);
    SetOutputs(at, std::vector(count, inputs[0]), when);
    for (int way = 0; way < count; ++way) Output({at, way}).alive = conditions.Both(when, ways[way]);
  } else if (Importer::IsFunctional(node)) {
    const std::vector<Value*> results = importer_.AddFunctional(node, name, inputs, when);
    SetOutputs(at, results, when);
  } else {
    const OpRecord* record = FindOpRecord(node.op);
    Op* op = importer_.AddKernel({record != nullptr ? record : MissingRecord(node.op), std::move(name), node.attrs,
                                  node.input_types, node.output_types},
                                 inputs, when);
    // Passes count on a pure op to have a result, which an Unpack into no parts has not.
    const bool only_checks = op->outputs.empty() && !op->inputs.empty();
    if (node.stateful || only_checks || NamesFunction(node.attrs)) op->flags |= kStateful;
    SetOutputs(at, op->outputs, when);
    added_[at].op = op;
  }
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

std::unique_ptr<Program> Import(const Graph& graph, Source source, DerivedCache& constants) {
  auto program = std::make_unique<Program>();
  Importer importer(graph, constants, *program);
  Body body(std::move(source));
  importer.allowance += 16 * std::ssize(body.source.nodes);
  for (const DataType type : body.source.argument_types) program->AddArgument(program->body(), type);
  const std::vector<Value*> results = Instance(importer, body, "", program->body().arguments, Condition::kAlways).Add();
  importer.AddControl(Op::Kind::kReturn, "", results, {}, Condition::kAlways);
  return program;
}

}  // namespace runnel::ir
