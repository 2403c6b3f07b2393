#include "gradients/tape.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/attr_conversion.h"
#include "runnel/node_builder.h"

namespace runnel::gradients {
namespace {

// Adds nodes to the forward computation.
class Editor {
 public:
  Editor(FunctionLibraryDefinition& library, const std::string& prefix) : library_(library), prefix_(prefix) {}

  void Extend(const Extension& extension) {
    for (Saved* exit : extension.exits) {
      if (exit->needed) exit->tensor = Add(extension.body->graph(), "Exit", {exit->source->tensor});
    }
    std::vector<Saved*> outputs;
    std::copy_if(extension.outputs.begin(), extension.outputs.end(), std::back_inserter(outputs),
                 [](const Saved* saved) { return saved->needed; });
    if (outputs.empty()) return;
    if (extension.loop != nullptr) return ExtendFrame(*extension.body, *extension.loop, outputs);
    const Call& call = *extension.call;
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i]->tensor = {call.node, call.node->num_outputs() + static_cast<int>(i)};
    }
    call.kind == Call::Kind::kLoop ? ExtendWhile(call, outputs) : ExtendCall(call, outputs);
  }

 private:
  NodeBuilder Start(std::string_view op) { return {Format("{}/forward/{}_{}", prefix_, op, count_++), op}; }

  static OutputTensor Finish(Graph& graph, NodeBuilder& builder) {
    Node* node = nullptr;
    ThrowIfError(builder.Finalize(&graph, &node));
    return {node, 0};
  }

  OutputTensor Add(Graph& graph, std::string_view op, Span<const OutputTensor> inputs, const Attrs& attrs = {},
                   Node* after = nullptr) {
    NodeBuilder builder = Start(op);
    for (const OutputTensor& input : inputs) builder.Input(input);
    for (const auto& [name, attr] : attrs.entries()) {
      AttrValue value;
      AttrToProto(attr, &value);
      builder.Attr(name, std::move(value));
    }
    if (after != nullptr) builder.ControlInput(after);
    return Finish(graph, builder);
  }

  OutputTensor Merge(Graph& graph, Span<const NodeBuilder::NodeOut> inputs) {
    return Finish(graph, Start("Merge").Input(inputs));
  }

  // Stands in for a value of a branch that was not taken. Nothing reads it.
  OutputTensor Filler(Graph& graph, DataType type, Node* after = nullptr) {
    return Add(graph, "FakeParam", {}, {{"dtype", type}, {"shape", PartialTensorShape()}}, after);
  }

  // The value where its condition holds, and a filler elsewhere.
  OutputTensor Unconditional(Body& body, const Saved& saved) {
    Graph& graph = body.graph();
    std::vector<std::vector<Node*>> pivots;  // For each choice, a node on each of its ways.
    Node* taken = nullptr;
    for (const Choice& choice : *saved.condition) {
      const auto [tested, ways] = body.layout().selector(choice.selector);
      Node* fork = TypeOf(tested) == DT_BOOL
                       ? Add(graph, "Switch", {tested, tested}, {}, taken).node
                       : Add(graph, "_SwitchN", {tested, tested}, {{"num_outs", ways}}, taken).node;
      pivots.emplace_back();
      for (int way = 0; way < ways; ++way) pivots.back().push_back(Add(graph, "Identity", {{fork, way}}).node);
      taken = pivots.back()[choice.way];
    }
    OutputTensor value = saved.tensor;
    for (auto choice = saved.condition->rbegin(); !pivots.empty(); ++choice, pivots.pop_back()) {
      std::vector<NodeBuilder::NodeOut> values;
      for (Node* pivot : pivots.back())
        values.emplace_back(values.size() == choice->way ? value : Filler(graph, saved.type, pivot));
      value = Merge(graph, values);
    }
    return value;
  }

  // A node that puts constants into the loop around `near`, if there is one.
  Node* Anchor(Body& body, OutputTensor near) {
    return body.layout().FrameOf(*near.node).parent != nullptr ? Add(body.graph(), "Identity", {near}).node : nullptr;
  }

  // The two halves of a new loop variable: its first value, and its next.
  OutputTensor FirstValue(Graph& graph, const Saved& output, Node* anchor) {
    const Tensor number(output.source == nullptr ? 0 : -1);
    const OutputTensor constant = Add(graph, "Const", {}, {{"dtype", DT_INT32}, {"value", number}}, anchor);
    if (output.source == nullptr) return constant;
    return Add(graph, "EmptyTensorList", {constant, constant}, {{"element_dtype", output.source->type}});
  }

  OutputTensor NextValue(Body& body, const Saved& output, OutputTensor current) {
    Graph& graph = body.graph();
    if (output.source == nullptr) return Add(graph, "AddV2", {current, Add(graph, "OnesLike", {current})});
    return Add(graph, "TensorListPushBack", {current, Unconditional(body, *output.source)});
  }

  void ExtendFrame(Body& body, const Frame& loop, Span<Saved* const> outputs) {
    Graph& graph = body.graph();
    const Node& model = *loop.enters[0];
    const Attrs entering = DecodeAttrs(model.def(), model.op_def()).Only({"frame_name", "parallel_iterations"});
    Node* anchor = Anchor(body, InputOf(model, 0));
    for (Saved* output : outputs) {
      const OutputTensor enter = Add(graph, "Enter", {FirstValue(graph, *output, anchor)}, entering);
      NodeBuilder back = Start("NextIteration");
      const OutputTensor merge = Merge(graph, {enter, {back.node_name(), 0, output->type}});
      Node* fork = Add(graph, "Switch", {merge, loop.predicate}).node;
      back.Input(NextValue(body, *output, {fork, loop.stay}));
      graph.AddEdge(Finish(graph, back).node, 0, merge.node, 1);
      output->tensor = Add(graph, "Exit", {{fork, 1 - loop.stay}});
    }
  }

  void ExtendWhile(const Call& call, Span<Saved* const> outputs) {
    Node& node = *call.node;
    Body& body = *call.bodies[0];
    FunctionGraph condition(library_, FunctionAttrOf(node, "cond"));
    Node* anchor = Anchor(*call.caller, InputOf(node, 0));
    std::vector<OutputTensor> inputs;
    for (const Saved* output : outputs) {
      inputs.push_back(FirstValue(call.caller->graph(), *output, anchor));
      condition.AddArgument(output->type);
      body.function()->AddResult(NextValue(body, *output, body.function()->AddArgument(output->type)));
    }
    node.AddAttr("cond", condition.Store("forward"));
    node.AddAttr("body", body.function()->Store("forward"));
    AddOutputs(node, "T", outputs);
    for (const OutputTensor& input : inputs) {
      ThrowIfError(call.caller->graph().AddWhileInputHack(input.node, input.index, &node));
    }
  }

  void ExtendCall(const Call& call, Span<Saved* const> outputs) {
    Node& node = *call.node;
    std::vector<NameAttrList> functions;
    for (Body* body : call.bodies) {
      for (const Saved* output : outputs) {
        const bool here = call.bodies[output->way] == body;
        body->function()->AddResult(here ? Unconditional(*body, *output->source) : Filler(body->graph(), output->type));
      }
      // A function used as an op runs whole, unlike the call that it is about to become.
      if (node.IsFunctionOp()) body->function()->DeclareAllEffects();
      functions.push_back(body->function()->Store("forward"));
    }
    if (node.IsIfNode()) {
      node.AddAttr("else_branch", functions[0]);
      node.AddAttr("then_branch", functions[1]);
    } else if (node.IsCaseNode()) {
      node.AddAttr("branches", functions);
    } else {
      if (!node.IsPartitionedCall()) MakePartitionedCall(node, call.bodies[0]->function()->is_stateful());
      node.AddAttr("f", functions[0]);
    }
    AddOutputs(node, "Tout", outputs);
  }

  // The outputs of other calls are fixed by their op.
  static void MakePartitionedCall(Node& node, bool stateful) {
    NodeDef& def = *node.mutable_def();
    AttrValueMap attrs;
    attrs["Tin"] = MakeAttrValue(node.input_types());
    attrs["Tout"] = MakeAttrValue(node.output_types());
    if (const AttrValue* group = node.attrs().Find(kColocationAttrName)) attrs[kColocationAttrName] = *group;
    def.set_op(stateful ? "StatefulPartitionedCall" : "PartitionedCall");
    *def.mutable_attr() = attrs;
    AddDefaultsToNodeDef(*OpRegistry::Global()->FindOpDef(def.op()), &def);
    node.UpdateProperties();
  }

  static void AddOutputs(Node& node, std::string_view types_attr, Span<Saved* const> outputs) {
    DataTypeVector types = node.output_types();
    for (const Saved* output : outputs) types.push_back(output->type);
    for (const char* name : {"output_shapes", "_output_shapes"}) {
      std::vector<PartialTensorShape> shapes;
      if (!TryGetNodeAttr(node.attrs(), name, &shapes) || shapes.empty()) continue;
      shapes.resize(types.size());
      node.AddAttr(name, shapes);
    }
    node.mutable_def()->clear_experimental_type();
    node.AddAttr(types_attr, types);
  }

  FunctionLibraryDefinition& library_;
  const std::string& prefix_;
  int count_ = 0;
};

}  // namespace

Saved* Tape::Existing(Body& body, OutputTensor tensor) {
  return &saved_.emplace_back(Saved{TypeOf(tensor), body.layout().ConditionOf(tensor), tensor});
}

Extension& Tape::Extend(Body& body, Call* call, Frame* loop) {
  return extensions_.emplace_back(Extension{&body, call, loop});
}

Saved* Tape::Leaving(Extension& extension, DataType type, Saved* source, int way) {
  const Condition condition = extension.loop != nullptr ? extension.loop->condition
                                                        : extension.body->layout().ConditionOf(*extension.call->node);
  return &saved_.emplace_back(Saved{type, condition, {}, source, way});
}

Saved* Tape::AddOutput(Extension& extension, DataType type, Saved* source, int way) {
  return extension.outputs.emplace_back(Leaving(extension, type, source, way));
}

Saved* Tape::AddExit(Extension& extension, OutputTensor last) {
  return extension.exits.emplace_back(Leaving(extension, TypeOf(last), Existing(*extension.body, last), 0));
}

void Tape::Apply(FunctionLibraryDefinition& library, const std::string& prefix) {
  // Each comes after its source.
  for (auto saved = saved_.rbegin(); saved != saved_.rend(); ++saved) {
    if (saved->needed && saved->source != nullptr) saved->source->needed = true;
  }
  Editor editor(library, prefix);
  for (auto extension = extensions_.rbegin(); extension != extensions_.rend(); ++extension) editor.Extend(*extension);
}

}  // namespace runnel::gradients
