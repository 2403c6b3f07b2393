#include "runnel/node_builder.h"

#include <unordered_set>

#include "base/error.h"

namespace tensorflow {

NodeBuilder::NodeOut::NodeOut(Node* source, int32_t output)
    : node(source), error(source == nullptr || output < 0 || output >= source->num_outputs()), index(output) {
  if (source != nullptr) name = source->name();
  if (!error) dt = source->output_type(output);
}

NodeBuilder::NodeBuilder(const NodeDefBuilder& def_builder)
    : def_builder_(def_builder), inputs_(def_builder.def_.input_size()) {}

bool NodeBuilder::CheckOutput(const Node* source, int index) {
  const Status status = source == nullptr ? Status(StatusCode::kInvalidArgument, "an input is null")
                                          : source->graph()->IsValidOutputTensor(source, index);
  if (!status.ok()) def_builder_.AddError(std::string(status.message()));
  return status.ok();
}

NodeBuilder& NodeBuilder::Input(Node* source, int index) {
  if (!CheckOutput(source, index)) return *this;
  inputs_.emplace_back(source, index);
  def_builder_.Input(source->name(), index, source->output_type(index));
  return *this;
}

NodeBuilder& NodeBuilder::Input(const NodeOut& source) {
  if (source.error || source.node != nullptr) return Input(source.node, source.index);
  inputs_.emplace_back();
  def_builder_.Input(source.name, source.index, source.dt);
  return *this;
}

NodeBuilder& NodeBuilder::Input(Span<const NodeOut> sources) {
  std::vector<NodeDefBuilder::NodeOut> named;
  named.reserve(sources.size());
  for (const NodeOut& source : sources) {
    if (source.error && !CheckOutput(source.node, source.index)) return *this;
    inputs_.emplace_back(source.node, source.index);
    named.emplace_back(source.name, source.index, source.dt);
  }
  def_builder_.Input(named);
  return *this;
}

NodeBuilder& NodeBuilder::ControlInput(Node* source) {
  if (source == nullptr) {
    def_builder_.AddError("a control input is null");
  } else {
    control_inputs_.push_back(source);
    def_builder_.ControlInput(source->name());
  }
  return *this;
}

NodeBuilder& NodeBuilder::ControlInputs(Span<Node* const> sources) {
  for (Node* source : sources) ControlInput(source);
  return *this;
}

NodeBuilder& NodeBuilder::Device(std::string_view device) {
  def_builder_.Device(device);
  return *this;
}

NodeBuilder& NodeBuilder::AssignedDevice(std::string_view device) {
  assigned_device_ = device;
  return *this;
}

Node* NodeBuilder::AddTo(Graph& graph, bool consume) {
  NodeDef def;
  ThrowIfError(def_builder_.Finalize(&def, consume));
  const OpDef* signature = nullptr;
  ThrowIfError(graph.op_registry()->LookUpOpDef(def.op(), &signature));
  ThrowIfError(ValidateNodeDef(def, *signature));
  ThrowIfError(CheckOpDeprecation(*signature, graph.versions().producer()));
  for (const OutputTensor& input : inputs_) {
    if (input.node != nullptr) ThrowIfError(graph.IsValidNode(input.node));
  }
  for (const Node* control : control_inputs_) ThrowIfError(graph.IsValidNode(control));

  Node* node = graph.NewNode(def, *signature);
  if (!assigned_device_.empty()) node->set_assigned_device_name(assigned_device_);
  for (int i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].node != nullptr) graph.Connect(inputs_[i].node, inputs_[i].index, node, i);
  }
  std::unordered_set<const Node*> seen;
  for (Node* control : control_inputs_) {
    if (seen.insert(control).second) graph.Connect(control, kControlSlot, node, kControlSlot);
  }
  return node;
}

Status NodeBuilder::Finalize(Graph* graph, Node** created, bool consume) {
  Node* node = nullptr;
  const Status status = Catch([&] {
    Require(graph != nullptr, "the graph is null");
    node = AddTo(*graph, consume);
  });
  if (created != nullptr) *created = node;
  return status;
}

StatusOr<Node*> NodeBuilder::Finalize(Graph* graph, bool consume) {
  Node* node = nullptr;
  const Status status = Finalize(graph, &node, consume);
  return status.ok() ? StatusOr<Node*>(node) : status;
}

}  // namespace tensorflow
