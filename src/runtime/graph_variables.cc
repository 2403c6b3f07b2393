#include "runtime/graph_variables.h"

#include <string>
#include <utility>

#include "base/tensor_util.h"
#include "ops/anonymous_name.h"

namespace runnel {
namespace {

const std::string& ContainerOf(const Node& node) { return GetNodeAttrString(node.attrs(), "container"); }

const std::string& SharedNameOf(const Node& node) {
  const std::string& shared = GetNodeAttrString(node.attrs(), "shared_name");
  return shared.empty() ? node.name() : shared;
}

}  // namespace

bool NamesVariable(const Node& node) {
  return (node.IsVariable() || node.type_string() == "VarHandleOp") && !IsAnonymousName(SharedNameOf(node));
}

std::shared_ptr<Variable> FindInitializedVariable(const ResourceManager& resources, const Node& node) {
  auto variable = std::dynamic_pointer_cast<Variable>(resources.Find(ContainerOf(node), SharedNameOf(node)));
  return variable != nullptr && variable->is_initialized() ? variable : nullptr;
}

void SetVariable(ResourceManager& resources, const Node& node, Tensor value) {
  const auto kind = node.IsVariable() ? Variable::Kind::kReference : Variable::Kind::kResource;
  const Tensor handle = HandleTensor(resources.FindOrCreate(
      ContainerOf(node), SharedNameOf(node), [&] { return std::make_shared<Variable>(kind, value.dtype()); }));
  // A reference variable is updated in place.
  VariableOf(handle).Assign(node.IsVariable() && !value.RefCountIsOne() ? DeepCopy(value) : std::move(value));
}

void AliasVariable(ResourceManager& resources, const Node& node, const std::shared_ptr<Variable>& variable) {
  resources.Remove(ContainerOf(node), SharedNameOf(node));
  resources.FindOrCreate(ContainerOf(node), SharedNameOf(node), [&] { return variable; });
}

bool VariableTakes(const Node& node, DataType type, const TensorShape& shape) {
  DataType declared_type = DT_INVALID;
  PartialTensorShape declared_shape;
  return TryGetNodeAttr(node.attrs(), "dtype", &declared_type) && declared_type == type &&
         TryGetNodeAttr(node.attrs(), "shape", &declared_shape) && declared_shape.IsCompatibleWith(shape);
}

}  // namespace runnel
