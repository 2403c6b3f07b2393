#include "gradients/custom.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "gradients/region.h"
#include "runnel/tensor_id.h"

namespace runnel::gradients {
namespace {

constexpr std::string_view kAttribute = "_gradient_op_type";

[[noreturn]] void Refuse(std::string_view reason) {
  Fail(StatusCode::kUnimplemented,
       "it has a custom gradient, but {}. Load a SavedModel that was saved with experimental_custom_gradients, or "
       "clear the node's attribute {} to differentiate the forward computation instead",
       reason, kAttribute);
}

// The function as the model has it, where an earlier differentiation has made a copy.
std::string OriginalName(const FunctionGraph& function) {
  return function.name().substr(0, function.name().find("__forward"));
}

// How a placeholder is named once it is a function's argument.
std::string AsArgumentName(std::string_view node) {
  std::string name;
  for (const unsigned char c : node) name += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '_';
  return name;
}

// A null node if there is none.
OutputTensor FindTensor(const FunctionLibraryDefinition& library, FunctionGraph& function, std::string_view name) {
  const TensorId id = ParseTensorName(name);
  for (Node* node : function.graph().op_nodes()) {
    if (node->name() == id.node() && id.index() >= 0 && id.index() < node->num_outputs()) return {node, id.index()};
  }
  const OpDef* signature = library.FindOpDef(OriginalName(function));
  for (int i = 0; signature != nullptr && i < std::min(signature->input_arg_size(), function.num_arguments()); ++i) {
    if (signature->input_arg(i).name() == AsArgumentName(id.node())) return function.argument(i);
  }
  return {};
}

// The argument through which a function gets a variable or a constant of the model; a null node if it has none.
OutputTensor FindBoundInput(const SavedObjectGraph& objects, const FunctionGraph& function, int object) {
  const auto saved = objects.concrete_functions().find(OriginalName(function));
  if (saved == objects.concrete_functions().end()) return {};
  const auto& bound = saved->second.bound_inputs();
  const auto from_end = static_cast<int>(bound.end() - std::find(bound.begin(), bound.end(), object));
  if (from_end == 0 || from_end > function.num_arguments()) return {};
  return function.argument(function.num_arguments() - from_end);
}

}  // namespace

std::string_view CustomGradientName(const Node& node) {
  const AttrValue* name = node.attrs().Find(kAttribute);
  // Python labels every call in this way, and then differentiates its function.
  if (name == nullptr || name->s() == node.type_string() || name->s().starts_with("PartitionedCall")) return {};
  return name->s();
}

const SavedObjectGraph* CustomGradients::objects() {
  const std::shared_ptr<const std::string> bytes = library_.saved_objects();
  if (!objects_ && bytes != nullptr && !objects_.emplace().ParseFromString(*bytes))
    Fail(StatusCode::kDataLoss, "the object graph is damaged; export the model again");
  return objects_ ? &*objects_ : nullptr;
}

CustomGradients::Function CustomGradients::Find(Region& region, const Node& node) {
  const std::string name = library_.FindRegisteredGradient(CustomGradientName(node));
  Function function{library_.FindOpDef(name)};
  if (function.signature == nullptr || objects() == nullptr || !objects_->concrete_functions().contains(name))
    Refuse(Format("the graph does not hold '{}'", CustomGradientName(node)));
  const SavedConcreteFunction& saved = objects_->concrete_functions().at(name);

  // The function leaves out the gradients that Python gave as None.
  const StructuredValue& results = saved.output_signature();
  const auto& listed = results.has_list_value() ? results.list_value().values() : results.tuple_value().values();
  if (results.has_tensor_spec_value()) function.inputs.push_back(0);
  for (int i = 0; i < listed.size(); ++i) {
    if (listed[i].has_tensor_spec_value()) function.inputs.push_back(i);
  }
  if (std::max(listed.size(), 1) != node.num_inputs() ||
      std::ssize(function.inputs) != function.signature->output_arg_size() ||
      node.num_outputs() + saved.bound_inputs_size() != function.signature->input_arg_size()) {
    Refuse(Format("its function '{}' does not take and give one dense gradient for each tensor", name));
  }
  for (const int object : saved.bound_inputs()) function.captures.push_back(Capture(region, object));
  return function;
}

Expr CustomGradients::Capture(Region& region, int object) {
  Require(object >= 0 && object < objects_->nodes_size(), "its custom gradient captures an object that does not exist");
  const CapturedTensor& captured = objects_->nodes(object).captured_tensor();
  for (Region* around = &region; around != nullptr; around = around->parent()) {
    FunctionGraph* function = around->body().function();
    if (function == nullptr) continue;
    const OutputTensor tensor = OriginalName(*function) == captured.concrete_function()
                                    ? FindTensor(library_, *function, captured.name())
                                    : FindBoundInput(*objects_, *function, object);
    const FlowLayout& layout = around->body().layout();
    if (tensor.node != nullptr && layout.Covers(*tensor.node) && &layout.FrameOf(*tensor.node) == &around->frame())
      return around->See(tensor);
  }
  Refuse(Format("that uses {}, which the functions around the node do not have",
                captured.name().empty() ? "a variable or a constant" : Format("the tensor '{}'", captured.name())));
}

}  // namespace runnel::gradients
