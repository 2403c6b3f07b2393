// Inlines calls, If, Case and While.

#include <algorithm>

#include "base/stack.h"
#include "compiler/import/import.h"
#include "compiler/import/importer.h"
#include "gradients/gradients.h"
#include "graph/attr_conversion.h"

namespace runnel::ir {
namespace {

bool IsKind(const SourceNode& node, std::string_view kind) {
  return node.is(kind) || (node.op.starts_with("Stateless") && node.op.substr(9) == kind);
}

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
Effects EffectsOf(const SourceNode& node) {
  return node.attrs.BoolOr("_lower_using_switch_merge", false) ? Effects::kDeclared : Effects::kAll;
}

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

std::vector<Value*> AddBranches(Importer& importer, const SourceNode& node, const std::string& name,
                                Span<const FunctionAttr> branches, BranchMode mode, Span<Value* const> inputs,
                                Condition when) {
  const std::vector<Condition> ways =
      importer.conditions.Branch(when, inputs[0], mode, static_cast<int>(branches.size()), name);
  const std::vector<Value*> arguments(inputs.begin() + 1, inputs.end());
  std::vector<std::vector<Flow>> options(node.output_types.size());
  for (size_t way = 0; way < ways.size(); ++way) {
    const std::vector<Value*> results = importer.AddCall(branches[way], Format("{}/branch{}", name, way), arguments,
                                                         &node.output_types, ways[way], EffectsOf(node));
    for (size_t i = 0; i < results.size(); ++i) options[i].push_back({results[i], ways[way]});
  }
  std::vector<Value*> merged;
  for (const std::vector<Flow>& option : options) merged.push_back(importer.AddMerge(name, option, when)->output());
  return merged;
}

std::vector<Value*> AddWhile(Importer& importer, const SourceNode& node, const std::string& name,
                             Span<Value* const> inputs, Condition when) {
  Op* loop = importer.AddControl(Op::Kind::kLoop, name, inputs, node.output_types, when);
  Region& body = importer.program.AddBody(*loop);
  for (const Value* input : inputs) importer.program.AddArgument(body, input->type);
  importer.conditions.EnterRegion(body);
  const std::vector<Value*> test =
      importer.AddCall(node.attrs.Function("cond"), name + "/cond", body.arguments, nullptr, Condition::kAlways);
  Require(test.size() == 1, "node '{}': the condition must have one result, but has {}", name, test.size());
  const std::vector<Condition> ways =
      importer.conditions.Branch(Condition::kAlways, test[0], BranchMode::kTruthy, 2, name);
  std::vector<Value*> ends = importer.AddCall(node.attrs.Function("body"), name + "/body", body.arguments,
                                              &node.output_types, ways[1], EffectsOf(node));
  ends.insert(ends.begin(), {importer.conditions.Guard(ways[1]), importer.conditions.Guard(ways[0])});
  ends.insert(ends.end(), body.arguments.begin(), body.arguments.end());
  importer.AddControl(Op::Kind::kRepeat, name, ends, {}, Condition::kAlways);
  importer.conditions.LeaveRegion();
  return loop->outputs;
}

}  // namespace

bool Importer::IsFunctional(const SourceNode& node) {
  return node.calls_function || node.is("PartitionedCall") || node.is("StatefulPartitionedCall") ||
         node.is("SymbolicGradient") || IsKind(node, "If") || IsKind(node, "Case") || IsKind(node, "While");
}

std::vector<Value*> Importer::AddFunctional(const SourceNode& node, const std::string& name, Span<Value* const> inputs,
                                            Condition when) {
  if (node.calls_function)
    return AddCall({std::string(node.op), std::make_shared<Attrs>(node.attrs)}, name, inputs, &node.output_types, when);
  if (node.is("SymbolicGradient"))
    return AddCall(GradientOf(*this, node, name), name, inputs, &node.output_types, when);
  if (IsKind(node, "While")) return AddWhile(*this, node, name, inputs, when);
  if (IsKind(node, "Case"))
    return AddBranches(*this, node, name, node.attrs.Functions("branches"), BranchMode::kIndex, inputs, when);
  if (IsKind(node, "If")) {
    return AddBranches(*this, node, name, {node.attrs.Function("else_branch"), node.attrs.Function("then_branch")},
                       BranchMode::kTruthy, inputs, when);
  }
  return AddCall(node.attrs.Function("f"), name, inputs, &node.output_types, when);
}

std::vector<Value*> Importer::AddCall(const FunctionAttr& function, const std::string& name,
                                      Span<Value* const> arguments, const std::vector<DataType>* result_types,
                                      Condition when, Effects effects) {
  Body& body = BodyOf(*this, function, effects);
  std::vector<DataType> argument_types;
  for (const Value* argument : arguments) argument_types.push_back(argument->type);
  RequireTypes(argument_types, body.source.argument_types, "argument", name, function);
  if (result_types != nullptr) RequireTypes(*result_types, body.source.result_types, "result", name, function);

  const int64_t size = std::ssize(body.source.nodes);
  if (!IsGenerated(*this, function) &&
      (size > allowance || nesting >= kDeepestNesting || std::ranges::count(calls, &body) > 0)) {
    return AddKernel({FindOpRecord("_Call"), name, {{"f", function}}, {}, body.source.result_types}, arguments, when)
        ->outputs;
  }
  // Asking costs the main thread a read of /proc, which the shallow calls of most models are spared.
  if (nesting > 8) RequireStack("functions");
  allowance -= size;
  calls.push_back(&body);
  std::vector<Value*> results = Instance(*this, body, name + "/", arguments, when).Add();
  calls.pop_back();
  return results;
}

}  // namespace runnel::ir
