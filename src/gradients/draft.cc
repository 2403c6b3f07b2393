#include "gradients/draft.h"

#include <utility>

#include "base/error.h"
#include "graph/attr_conversion.h"
#include "graph/op_kinds.h"
#include "runnel/node_def_builder.h"

namespace runnel::gradients {

Expr Draft::NewValue(PendingNode& step, int index, DataType type, const Scope& scope) {
  values_.push_back({&step, index, BaseType(type), &scope});
  return {.id = static_cast<int>(values_.size()) - 1};
}

std::vector<Expr> Draft::Append(const Scope& scope, std::string_view op, Span<const Operand> operands,
                                const Attrs& attrs) {
  PendingNode step{.origin = origin_};
  NodeDefBuilder builder(op, op, &registry_);
  for (const Operand& operand : operands) {
    std::vector<NodeDefBuilder::NodeOut> sources;
    for (const Expr x : operand.tensors) sources.emplace_back("x", 0, type(x));
    operand.is_list ? builder.Input(sources) : builder.Input(sources[0]);
    step.inputs.insert(step.inputs.end(), operand.tensors.begin(), operand.tensors.end());
  }
  for (const auto& [name, attr] : attrs.entries()) {
    if (FindAttr(name, builder.op_def()) == nullptr) continue;
    AttrValue value;
    AttrToProto(attr, &value);
    builder.Attr(name, std::move(value));
  }
  const OpDef& signature = builder.op_def();
  ThrowIfError(builder.Finalize(&step.def, true));
  DataTypeVector types;
  ThrowIfError(OutputTypesForNode(step.def, signature, &types));
  steps_.push_back(std::move(step));
  std::vector<Expr> outputs;
  for (const DataType type : types) {
    outputs.push_back(NewValue(steps_.back(), static_cast<int>(outputs.size()), type, scope));
  }
  return outputs;
}

std::vector<Expr> Draft::Ops(const Scope& scope, std::string_view op, Span<const Operand> operands,
                             const Attrs& attrs) {
  if (op == "Const") return {Constant(attrs.TensorValue("value"))};
  std::vector<Operand> brought(operands.begin(), operands.end());
  bool is_bound = false;
  for (Operand& operand : brought) {
    for (Expr& x : operand.tensors) {
      x = BringInto(scope.loop, x);
      is_bound = is_bound || values_[x.id].scope == &scope;
    }
  }
  std::vector<Expr> outputs = Append(scope, op, brought, attrs);
  if (!is_bound) steps_.back().after = scope.pivot;
  return outputs;
}

Expr Draft::Op(const Scope& scope, std::string_view op, std::initializer_list<Operand> operands, const Attrs& attrs) {
  return Ops(scope, op, operands, attrs)[0];
}

Expr Draft::Constant(const Tensor& value) {
  std::string key;
  AppendTensorKey(value, key);
  if (const auto found = constants_.find(key); found != constants_.end()) return found->second;
  const Expr constant = Append(top_, "Const", {}, {{"dtype", value.dtype()}, {"value", value}})[0];
  steps_.back().constant = value;
  return constants_[key] = constant;
}

Expr Draft::Outside(Saved* saved) {
  return NewValue(steps_.emplace_back(PendingNode{.origin = origin_, .saved = saved}), 0, saved->type, top_);
}

const Tensor* Draft::value(Expr x) const {
  const std::optional<Tensor>& constant = values_[x.id].step->constant;
  return constant ? &*constant : nullptr;
}

Span<const Expr> Draft::InputsIf(Expr x, std::string_view op) const {
  const PendingNode& step = *values_[x.id].step;
  return step.def.op() == op ? Span<const Expr>(step.inputs) : Span<const Expr>();
}

Expr Draft::Within(const Scope& scope, Expr x) {
  return values_[x.id].scope == &scope ? x : Op(scope, "Identity", {x});
}

std::vector<const Scope*> Draft::Fork(const Scope& scope, Expr selector, int ways) {
  const bool is_bool = type(selector) == DT_BOOL;
  std::vector<const Scope*> scopes;
  for (const Expr taken : Ops(scope, is_bool ? "Switch" : "_SwitchN", {selector, selector}, {{"num_outs", ways}})) {
    Scope& way = ways_.emplace_back(Scope{scope.loop});
    way.pivot = Append(way, "Identity", {taken}, {})[0];
    scopes.push_back(&way);
  }
  return scopes;
}

Expr Draft::Join(const Scope& scope, Span<const Scope* const> ways, Span<const Expr> values) {
  std::vector<Expr> inputs;
  for (size_t i = 0; i < ways.size(); ++i) inputs.push_back(Within(*ways[i], values[i]));
  return Append(scope, "Merge", {inputs}, {})[0];
}

Expr Draft::Enter(Scope::Loop& loop, Expr x, bool invariant) {
  const Expr entered = Op(*loop.outer, "Enter", {x}, {{"frame_name", loop.frame}, {"is_constant", invariant}});
  values_[entered.id].scope = invariant ? &loop.invariants : &loop.header;
  return entered;
}

Expr Draft::BringInto(Scope::Loop* loop, Expr x) {
  if (values_[x.id].scope->loop == loop) return {.id = x.id};
  if (loop == nullptr) Fail(StatusCode::kInternal, "a value is used outside its loop");
  if (const auto found = loop->entered.find(x.id); found != loop->entered.end()) return found->second;
  const Expr entered = Enter(*loop, x, true);
  return loop->entered[x.id] = entered;
}

// Until SetNext, the first value also stands for the next.
Expr Draft::MergeWithNext(Scope::Loop& loop, Expr first) {
  const Expr entered = Enter(loop, first, false);
  return Append(loop.header, "Merge", {std::vector{entered, entered}}, {})[0];
}

Draft::Carried Draft::Split(Scope::Loop& loop, Expr merged) {
  const std::vector<Expr> ways = Append(loop.body, "Switch", {merged, loop.predicate.value()}, {});
  return {merged, ways[1], Append(*loop.outer, "Exit", {ways[0]}, {})[0]};
}

Draft::Countdown Draft::CountDown(const Scope& scope, Expr count) {
  Scope::Loop& loop = loops_.emplace_back(Scope::Loop{Format("backward_{}", loops_.size()), &scope});
  loop.invariants.loop = loop.header.loop = loop.body.loop = &loop;
  const Expr left = MergeWithNext(loop, count);
  loop.predicate = Op(loop.header, "LoopCond", {Op(loop.header, "Greater", {left, Constant(Tensor(0))})});
  const Carried counter = Split(loop, left);
  loop.body.pivot = Op(loop.body, "Identity", {counter.current});
  const Expr index = Op(loop.body, "Sub", {counter.current, Constant(Tensor(1))});
  SetNext(loop, counter, index);
  return {&loop, index};
}

Draft::Carried Draft::Carry(Scope::Loop& loop, Expr first) { return Split(loop, MergeWithNext(loop, first)); }

void Draft::SetNext(Scope::Loop& loop, const Carried& carried, Expr next) {
  const Expr back = Op(loop.body, "NextIteration", {next});
  values_[carried.merged.id].step->inputs[1] = back;
}

void Draft::Prune(Span<const Expr> results) {
  std::vector<Expr> pending(results.begin(), results.end());
  while (!pending.empty()) {
    PendingNode& step = *values_[pending.back().id].step;
    pending.pop_back();
    if (std::exchange(step.live, true)) continue;
    if (step.saved != nullptr) {
      step.saved->needed = true;
      continue;
    }
    try {
      ThrowIfError(ValidateNodeDef(step.def, *registry_.FindOpDef(step.def.op())));
    } catch (...) {
      RethrowWithContext(Format("in the gradient of node '{}'", step.origin->name()));
    }
    pending.insert(pending.end(), step.inputs.begin(), step.inputs.end());
    if (step.after) pending.push_back(*step.after);
  }
}

std::vector<OutputTensor> Draft::Commit(Graph& graph, const GradientRequest& request, Span<const Expr> results) {
  std::unordered_map<std::string, int> name_counts;
  std::vector<std::string> names(steps_.size());
  std::unordered_map<const PendingNode*, const std::string*> name_of;
  for (size_t i = 0; i < steps_.size(); ++i) {
    const PendingNode& step = steps_[i];
    if (!step.live || step.saved != nullptr) continue;
    names[i] = Format("{}/{}_grad/{}", request.prefix, step.origin->name(), step.def.op());
    if (const int earlier = name_counts[names[i]]++) names[i] += Format("_{}", earlier);
    name_of[&step] = &names[i];
  }
  const auto tensor_of = [&](Expr x) {
    const Value& value = values_[x.id];
    return value.step->saved != nullptr ? value.step->saved->tensor : OutputTensor(value.step->node, value.index);
  };
  // Names of loops and of gradient arrays must differ from those of every other gradient, imported ones included.
  const std::string owner = Format("{}/{}", request.prefix, graph.num_node_ids());
  for (PendingNode& step : steps_) {
    if (!step.live || step.saved != nullptr) continue;
    NodeDef& def = step.def;
    def.set_name(*name_of[&step]);
    def.set_device(request.device);
    def.clear_input();
    for (const Expr x : step.inputs) {
      const OutputTensor source = tensor_of(x);
      def.add_input(
          TensorName(source.node != nullptr ? source.node->name() : *name_of[values_[x.id].step], source.index));
    }
    if (IsOneOf(def.op(),
                {"Enter", "TensorArrayGrad", "TensorArrayGradV2", "TensorArrayGradV3", "TensorArrayGradWithShape"})) {
      std::string& name = *(*def.mutable_attr())[def.op() == "Enter" ? "frame_name" : "source"].mutable_s();
      name = Format("{}/{}", owner, name);
    }
    step.node = AddConnectedNode(graph, std::move(def), {});
  }
  for (const PendingNode& step : steps_) {
    if (step.node == nullptr) continue;
    bool starts = true;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const OutputTensor source = tensor_of(step.inputs[i]);
      graph.AddEdge(source.node, source.index, step.node, static_cast<int>(i));
      starts = starts && values_[step.inputs[i].id].step->saved != nullptr;
    }
    if (step.after) graph.AddControlEdge(tensor_of(*step.after).node, step.node);
    for (Node* earlier : starts && !step.after ? Span<Node* const>(request.after) : Span<Node* const>()) {
      graph.AddControlEdge(earlier, step.node);
    }
  }
  std::vector<OutputTensor> tensors;
  for (const Expr x : results) tensors.push_back(tensor_of(x));
  return tensors;
}

}  // namespace runnel::gradients
